// A stand-in for libhiprtc. Its code object is the source, since the stand-in runtime has every kernel anyway.
#include <stdlib.h>
#include <string.h>

static const char LOG[] = "no target for this device";

int hiprtcCreateProgram(char **program, const char *source) { return !(*program = strdup(source)); }

int hiprtcCompileProgram(const char *program) {
    return getenv("STANDIN_HIPRTC_FAILS") || !strstr(program, "__global__ void churn(") ? 6 : 0;
}

int hiprtcGetCodeSize(const char *program, size_t *bytes) { return !(*bytes = strlen(program) + 1); }

int hiprtcGetCode(const char *program, char *code) { return !strcpy(code, program); }

int hiprtcGetProgramLogSize(const char *program, size_t *bytes) { return !program || !(*bytes = sizeof LOG); }

int hiprtcGetProgramLog(const char *program, char *log) { return !program || !strcpy(log, LOG); }
