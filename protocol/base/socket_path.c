#include "protocol/base/socket_path.h"

#include "protocol/base/error.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER "%s/vmscope-%u"
#define WAY_OUT "; set " SOCKET_VARIABLE " to use another place than %s"

enum { FOLDER_SIZE = SOCKET_BASE_SIZE + 32 };

vmscope_status socket_base_find(char base[SOCKET_BASE_SIZE]) {
  const char *chosen = secure_getenv(SOCKET_VARIABLE);
  if (!chosen || !*chosen) chosen = "/tmp";
  if (*chosen == '/' && snprintf(base, SOCKET_BASE_SIZE, "%s", chosen) < SOCKET_BASE_SIZE)
    return VMSCOPE_OK;
  return error_set(VMSCOPE_INVALID, "%s must be an absolute path of at most %d bytes, not '%s'",
                   SOCKET_VARIABLE, SOCKET_BASE_SIZE - 1, chosen);
}

bool socket_address(const char *base, uid_t user, pid_t pid, struct sockaddr_un *address) {
  *address = (struct sockaddr_un){.sun_family = AF_UNIX};
  int size =
      snprintf(address->sun_path, sizeof address->sun_path, FOLDER "/%d.sock", base, user, pid);
  return size < (int)sizeof address->sun_path;
}

vmscope_status socket_folder_prepare(const char *base) {
  char folder[FOLDER_SIZE];
  (void)snprintf(folder, sizeof folder, FOLDER, base, geteuid());
  if (mkdir(folder, S_IRWXU) == 0)
    chmod(folder, S_IRWXU); /* whatever the umask */
  else if (errno != EEXIST)
    return error_set(VMSCOPE_SYSTEM, "cannot make the folder %s: %s" WAY_OUT, folder,
                     strerror(errno), base);
  struct stat facts;
  if (lstat(folder, &facts) == 0 && S_ISDIR(facts.st_mode) && facts.st_uid == geteuid() &&
      !(facts.st_mode & (S_IRWXG | S_IRWXO)))
    return VMSCOPE_OK;
  return error_set(VMSCOPE_SYSTEM, "%s is not a folder that only its user can enter" WAY_OUT,
                   folder, base);
}

int socket_connect(const struct sockaddr_un *address) {
  int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (descriptor < 0 || connect(descriptor, (const struct sockaddr *)address, sizeof *address) == 0)
    return descriptor;
  int error = errno;
  close(descriptor);
  errno = error;
  return -1;
}

void socket_send(int socket, const char *text, int descriptor) {
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof descriptor)] = {0};
  struct msghdr message = {.msg_iov = &(struct iovec){(char *)text, strlen(text)}, .msg_iovlen = 1};
  if (descriptor >= 0) {
    message.msg_control = control;
    message.msg_controllen = sizeof control;
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(sizeof descriptor);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
  }
  (void)sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

ssize_t socket_receive(int socket, void *bytes, size_t size, int *descriptor) {
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof *descriptor)];
  /* With room for just one descriptor, the kernel closes any others. */
  struct msghdr message = {.msg_iov = &(struct iovec){bytes, size},
                           .msg_iovlen = 1,
                           .msg_control = control,
                           .msg_controllen = CMSG_LEN(sizeof *descriptor)};
  ssize_t got = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
  const struct cmsghdr *header = got < 0 ? NULL : CMSG_FIRSTHDR(&message);
  *descriptor = -1;
  if (header && header->cmsg_type == SCM_RIGHTS && header->cmsg_len == CMSG_LEN(sizeof *descriptor))
    memcpy(descriptor, CMSG_DATA(header), sizeof *descriptor);
  return got;
}

void socket_remove_if_dead(const struct sockaddr_un *address) {
  struct stat facts;
  if (lstat(address->sun_path, &facts) != 0 || !S_ISSOCK(facts.st_mode)) return;
  int descriptor = socket_connect(address);
  if (descriptor >= 0)
    close(descriptor);
  else if (errno == ECONNREFUSED)
    unlink(address->sun_path);
}

/* A pid that is not there may be one of another namespace, so the socket has the last word. */
void socket_folder_sweep(const char *base) {
  char path[FOLDER_SIZE];
  (void)snprintf(path, sizeof path, FOLDER, base, geteuid());
  DIR *folder = opendir(path);
  if (!folder) return;
  for (const struct dirent *entry; (entry = readdir(folder));) {
    pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
    struct sockaddr_un address;
    if (pid > 0 && kill(pid, 0) != 0 && errno == ESRCH &&
        socket_address(base, geteuid(), pid, &address))
      socket_remove_if_dead(&address);
  }
  closedir(folder);
}
