/* The native methods of Life.java. */
#include <jni.h>

JNIEXPORT jlong Java_Life_withoutTables(JNIEnv *java, jclass class, jlong rounds);
JNIEXPORT jlong Java_Life_callBack(JNIEnv *java, jclass class, jlong milliseconds);

/* It has no unwind entry, and junk in the frame pointer. */
jlong count_down(jlong rounds);
__asm__(".text\n"
        ".type count_down, @function\n"
        "count_down:\n"
        "  push %rbp\n"
        "  mov $0x1234, %rbp\n"
        "1: dec %rdi\n"
        "  jnz 1b\n"
        "  pop %rbp\n"
        "  xor %eax, %eax\n"
        "  ret\n"
        ".size count_down, .-count_down\n");

jlong Java_Life_withoutTables(JNIEnv *java, jclass class, jlong rounds) {
  (void)java, (void)class;
  return count_down(rounds) + 1;
}

jlong Java_Life_callBack(JNIEnv *java, jclass class, jlong milliseconds) {
  jmethodID work = (*java)->GetStaticMethodID(java, class, "work", "(J)J");
  jlong result = (*java)->CallStaticLongMethod(java, class, work, milliseconds);
  return (*java)->ExceptionCheck(java) ? 0 : result + 1;
}
