// The enqueues of extensions, with what each takes between its queue and its wait list: a (w)ord, the flag that makes
// it (b)locking, the (n)umber of words in its arrays, or such an (a)rray.
#include <stdint.h>

#define EXTENSIONS(X)                                                                                        \
    X(AcquireExternalMemObjectsKHR, "na") X(ReleaseExternalMemObjectsKHR, "na")                              \
    X(AcquireGrallocObjectsIMG, "na") X(ReleaseGrallocObjectsIMG, "na")                                      \
    X(AcquireVA_APIMediaSurfacesINTEL, "na") X(ReleaseVA_APIMediaSurfacesINTEL, "na")                        \
    X(GenerateMipmapIMG, "wwwww") X(MigrateMemObjectEXT, "naw")                                              \
    X(MemAdviseINTEL, "www") X(MemcpyINTEL, "bwww") X(MemFillINTEL, "wwww") X(MemsetINTEL, "www")            \
    X(MigrateMemINTEL, "www") X(ReadHostPipeINTEL, "wwbww") X(WriteHostPipeINTEL, "wwbww")                   \
    X(SVMFreeARM, "naww") X(SVMMapARM, "bwww") X(SVMMemcpyARM, "bwww") X(SVMMemFillARM, "wwww")              \
    X(SVMUnmapARM, "w") X(SignalSemaphoresKHR, "naa") X(WaitSemaphoresKHR, "naa")

enum { MOST_WORDS = 9, LENGTH = 3 };

// Every argument is an integer or a pointer, so on x86-64 and aarch64 this can stand for each of the signatures.
#define WORDS uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, uintptr_t g, \
              uintptr_t h, uintptr_t i
typedef int32_t extension(WORDS);
