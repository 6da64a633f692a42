/* Runs its arguments as a command of the user nobody. */
#include <unistd.h>

int main(int count, char **arguments) {
  if (count > 1 && setuid(65534) == 0) execv(arguments[1], arguments + 1);
  return 1;
}
