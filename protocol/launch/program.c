/* libelf allocates and is not in the recorder, so the few fields are read by hand. The buffers are
 * small, since a crash handler may call exec on a signal stack. */
#include "protocol/launch/program.h"

#include "protocol/base/hash.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

/* What glibc's loader prints for --version, from 2.33 on. */
#define LOADER_BANNER " release version 2."

enum {
  SCRIPTS_DEEP = 5, /* as in the kernel */
  NAME_SIZE = PROGRAM_NAME_SIZE,
  CHUNK_SIZE = 1024
};

/* The header of the file that this code is in. */
extern const ElfW(Ehdr) own_header __asm__("__ehdr_start") __attribute__((visibility("hidden")));

/* ---- Searching PATH ---- */

static const char *search_folders(void) {
  const char *folders = getenv("PATH");
  return folders ? folders : "/bin:/usr/bin";
}

size_t program_search_size(const char *command) {
  return strnlen(search_folders(), PATH_MAX) + strnlen(command, NAME_MAX) + sizeof "/";
}

const char *program_search(const char *command, char *path) {
  if (strchr(command, '/') || strlen(command) > NAME_MAX) return command;
  for (const char *at = search_folders();; at++) {
    size_t size = strcspn(at, ":");
    struct stat file;
    if (size < PATH_MAX) {
      stpcpy(stpcpy(mempcpy(path, at, size), size ? "/" : ""), command);
      if (stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0) return path;
    }
    at += size;
    if (!*at) return command;
  }
}

/* ---- Reading ---- */

struct elf {
  int descriptor;
  ElfW(Ehdr) header;
};

static bool read_at(int descriptor, void *bytes, size_t size, uint64_t offset) {
  return pread(descriptor, bytes, size, (off_t)offset) == (ssize_t)size;
}

static void read_name(int descriptor, char name[NAME_SIZE], uint64_t offset) {
  ssize_t size = pread(descriptor, name, NAME_SIZE - 1, (off_t)offset);
  name[size > 0 ? size : 0] = 0;
}

/* Returns the offset at which `text` ends, or 0 if it does not begin between the two offsets. */
static uint64_t find_text(int descriptor, const char *text, uint64_t from, uint64_t to) {
  char chunk[CHUNK_SIZE];
  size_t length = strlen(text);
  for (; from < to; from += sizeof chunk - length) {
    ssize_t size = pread(descriptor, chunk, sizeof chunk, (off_t)from);
    if (size <= 0) break;
    const char *found = memmem(chunk, (size_t)size, text, length);
    if (found) return from + (uint64_t)(found - chunk) + length;
  }
  return 0;
}

/* The first of that type; of the loaded ones, that which holds `address`. */
static bool find_segment(const struct elf *elf, uint32_t type, uint64_t address,
                         ElfW(Phdr) * segment) {
  for (size_t i = 0; i < elf->header.e_phnum; i++) {
    if (!read_at(elf->descriptor, segment, sizeof *segment,
                 elf->header.e_phoff + i * sizeof *segment))
      break;
    if (segment->p_type == type &&
        (type != PT_LOAD || address - segment->p_vaddr < segment->p_filesz))
      return true;
  }
  return false;
}

/* The value of the first dynamic entry with that tag, or 0. */
static uint64_t find_dynamic(const struct elf *elf, int64_t tag) {
  ElfW(Phdr) segment;
  ElfW(Dyn) entry;
  if (!find_segment(elf, PT_DYNAMIC, 0, &segment)) return 0;
  for (uint64_t at = segment.p_offset;
       read_at(elf->descriptor, &entry, sizeof entry, at) && entry.d_tag != DT_NULL;
       at += sizeof entry)
    if (entry.d_tag == tag) return entry.d_un.d_val;
  return 0;
}

/* ---- Judging ---- */

static uint64_t identity_of(const struct stat *file) {
  uint64_t changed = hash_word((uint64_t)file->st_ctim.tv_sec, (uint64_t)file->st_ctim.tv_nsec);
  return hash_word(hash_word(changed, file->st_dev), file->st_ino);
}

static bool is_known(struct launches *launches, uint64_t identity) {
  return launches && launches->ordinary[identity % LAUNCHES_ORDINARY] == identity;
}

static void remember(struct launches *launches, uint64_t identity) {
  if (launches) launches->ordinary[identity % LAUNCHES_ORDINARY] = identity;
}

/* Another C library, or an older glibc, ends the program when it misses a symbol that we need. */
static enum obstacle judge_loader(const char *path, struct launches *launches) {
  struct stat file;
  if (stat(path, &file) != 0 || !S_ISREG(file.st_mode) || is_known(launches, identity_of(&file)))
    return OBSTACLE_NONE;
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return OBSTACLE_NONE;
  char minor[NAME_SIZE] = "";
  uint64_t offset = find_text(descriptor, LOADER_BANNER, 0, (uint64_t)file.st_size);
  if (offset) read_name(descriptor, minor, offset);
  close(descriptor);
  if (strtol(minor, NULL, 10) < __GLIBC_MINOR__) return OBSTACLE_C_LIBRARY;
  remember(launches, identity_of(&file));
  return OBSTACLE_NONE;
}

/* ASan's shared runtime is always the first library that its program needs. */
static bool has_asan_options(const struct elf *elf) {
  ElfW(Phdr) segment;
  char first[NAME_SIZE];
  uint64_t address = find_dynamic(elf, DT_STRTAB);
  if (!find_segment(elf, PT_LOAD, address, &segment)) return false;
  uint64_t names = segment.p_offset + address - segment.p_vaddr;
  read_name(elf->descriptor, first, names + find_dynamic(elf, DT_NEEDED));
  return (strstr(first, "libasan.so") || strstr(first, "libclang_rt.asan")) &&
         find_text(elf->descriptor, "__asan_default_options", names,
                   names + find_dynamic(elf, DT_STRSZ));
}

/* Go's linker always makes this section, and stripping leaves it. */
static bool is_go(const struct elf *elf) {
  ElfW(Shdr) names;
  return elf->header.e_shstrndx &&
         read_at(elf->descriptor, &names, sizeof names,
                 elf->header.e_shoff + elf->header.e_shstrndx * sizeof names) &&
         find_text(elf->descriptor, ".go.buildinfo", names.sh_offset,
                   names.sh_offset + names.sh_size);
}

static struct program inspect_elf(const struct elf *elf, const char *path,
                                  struct launches *launches) {
  if (elf->header.e_ident[EI_CLASS] != own_header.e_ident[EI_CLASS] ||
      elf->header.e_machine != own_header.e_machine)
    return (struct program){.obstacle = OBSTACLE_PROCESSOR};
  ElfW(Phdr) segment;
  if (find_segment(elf, PT_INTERP, 0, &segment)) {
    char loader[NAME_SIZE];
    read_name(elf->descriptor, loader, segment.p_offset);
    enum obstacle obstacle = judge_loader(loader, launches);
    return (struct program){!obstacle && is_go(elf) ? OBSTACLE_GO : obstacle,
                            .has_asan_options = has_asan_options(elf)};
  }
  bool is_loader = elf->header.e_type == ET_DYN && !(find_dynamic(elf, DT_FLAGS_1) & DF_1_PIE);
  return (struct program){.obstacle = is_loader ? judge_loader(path, launches) : OBSTACLE_STATIC};
}

/* Root has them all already. */
static bool has_capabilities(const char *path) {
  return getuid() && getxattr(path, "security.capability", NULL, 0) > 0;
}

/* Whether the kernel would give the program rights that its caller lacks. */
static bool gains_rights(const char *path, const struct stat *file) {
  struct statfs mount;
  return ((file->st_mode & S_ISUID && file->st_uid != getuid()) ||
          (file->st_mode & S_ISGID && file->st_gid != getgid()) || has_capabilities(path)) &&
         prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1 &&
         !(statfs(path, &mount) == 0 && mount.f_flags & ST_NOSUID);
}

static const char *interpreter_of(int descriptor, char line[NAME_SIZE]) {
  read_name(descriptor, line, strlen("#!"));
  char *name = line + strspn(line, " \t");
  name[strcspn(name, " \t\n")] = 0;
  return name;
}

/* Closing any descriptor of a file ends the process's locks on it, and a script may lock itself. */
static void close_unless_locked(int descriptor) {
  struct flock held = {.l_type = F_WRLCK};
  if (fcntl(descriptor, F_OFD_GETLK, &held) == 0 && held.l_type != F_UNLCK &&
      held.l_pid == getpid())
    fcntl(descriptor, F_SETFD, 0);
  else
    close(descriptor);
}

struct program program_inspect(const char *path, struct launches *launches) {
  struct program program = {0};
  char line[NAME_SIZE];
  struct stat file;
  for (int depth = 0; depth < SCRIPTS_DEEP; depth++) {
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode) || is_known(launches, identity_of(&file)))
      break;
    struct elf elf = {.descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    bool is_read = pread(elf.descriptor, &elf.header, sizeof elf.header, 0) > 0;
    bool is_script = is_read && memcmp(elf.header.e_ident, "#!", 2) == 0;
    bool is_elf = is_read && memcmp(elf.header.e_ident, ELFMAG, SELFMAG) == 0;
    if (is_script) path = interpreter_of(elf.descriptor, line);
    if (is_elf) program = inspect_elf(&elf, path, launches);
    if (elf.descriptor >= 0) close_unless_locked(elf.descriptor);
    if (is_script) continue;

    program.is_foreign =
        program.obstacle == OBSTACLE_PROCESSOR || program.obstacle == OBSTACLE_C_LIBRARY;
    if (program.obstacle != OBSTACLE_PROCESSOR && gains_rights(path, &file))
      program.obstacle = OBSTACLE_PRIVILEGED;
    if (program.obstacle && depth) memcpy(program.interpreter, path, strlen(path));
    if (is_elf && !program.obstacle && !program.has_asan_options &&
        !(file.st_mode & (S_ISUID | S_ISGID)) && !has_capabilities(path))
      remember(launches, identity_of(&file));
    break;
  }
  return program;
}
