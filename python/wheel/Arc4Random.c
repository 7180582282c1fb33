/* LLVM's one call of this would make the wheel need glibc 2.36, which Ubuntu 22.04 lacks. */

#include <stdint.h>
#include <sys/random.h>

__attribute__((visibility("hidden"))) uint32_t arc4random(void) {
  uint32_t number = 0;
  /* It only varies the names of temporary files, so a failure can be ignored. */
  (void)!getrandom(&number, sizeof(number), 0);
  return number;
}
