/* Short work and short sleeps in turn, none of which may be cut short. */
#include "scenario.h"

int main(void) {
  for (double end = cpu_seconds() + 0.6; cpu_seconds() < end;) {
    spin(200000);
    EXPECT(usleep(20) == 0);
  }
}
