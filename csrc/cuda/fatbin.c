#include "cuda/fatbin.h"

/* The section has nvcc's name for it, which is where cuobjdump and cgpu.audit look.
 * The build defines CGPU_FATBIN_PATH. */
__asm__(".pushsection .nv_fatbin, \"a\", %progbits\n"
        ".balign 16\n"
        ".globl cgpu_fatbin\n"
        ".hidden cgpu_fatbin\n"
        ".type cgpu_fatbin, %object\n"
        "cgpu_fatbin:\n"
        ".incbin \"" CGPU_FATBIN_PATH "\"\n"
        ".size cgpu_fatbin, . - cgpu_fatbin\n"
        ".popsection\n");
