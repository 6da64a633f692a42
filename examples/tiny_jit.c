/* All that a VM needs to do to be profiled: report its code, and start and stop sampling.
 *
 *   cc examples/tiny_jit.c -Ibuild/include -Lbuild/lib -Wl,-rpath,build/lib -lvmscope -o tiny_jit
 *   ./tiny_jit tiny.vmscope && build/bin/vmscope annotate tiny.vmscope
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <vmscope.h>

static const unsigned char machine_code[] = {0x55, /*       push rbp */
                                             0xf2, 0x48, 0x0f, 0x2a,
                                             0xc7,                   /*       cvtsi2sd xmm0, rdi */
                                             0xf2, 0x0f, 0x51, 0xc0, /* loop: sqrtsd xmm0, xmm0 */
                                             0x48, 0xff, 0xcf,       /*       dec rdi */
                                             0x75, 0xf7,             /*       jnz loop */
                                             0x5d,                   /*       pop rbp */
                                             0xc3};                  /*       ret */

static void check(vmscope_status status) {
  if (status == VMSCOPE_OK) return;
  fprintf(stderr, "vmscope: %s\n", vmscope_error());
  exit(1);
}

int main(int count, char **arguments) {
  void *memory = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (count != 2 || memory == MAP_FAILED) return 2;
  memcpy(memory, machine_code, sizeof machine_code);
  mprotect(memory, 4096, PROT_READ | PROT_EXEC);

  const vmscope_region regions[] = {
      {0, VMSCOPE_REGION_PROLOG}, {6, VMSCOPE_REGION_LOOP}, {15, VMSCOPE_REGION_EXIT}};
  /* From the push to the pop, the frame has 8 bytes, and they hold the caller's rbp. */
  const vmscope_frame frames[] = {{0, 0, 0}, {1, 8, 8}, {16, 0, 0}};
  const vmscope_code code = {.struct_size = sizeof code,
                             .name = "roots",
                             .address = memory,
                             .size = sizeof machine_code,
                             .regions = regions,
                             .region_count = 3,
                             .frames = frames,
                             .frame_count = 3};
  uint64_t id;
  check(vmscope_code_add(&code, &id));

  check(vmscope_start("rate=2000"));
  ((double (*)(long))memory)(100000000);
  check(vmscope_stop());

  check(vmscope_code_remove(id));
  munmap(memory, 4096);
  check(vmscope_save(arguments[1]));
  return 0;
}
