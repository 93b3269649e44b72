/* Opens a plug-in privately, and knows nothing of MPI. */
#include <dlfcn.h>

int main(void) { return !dlopen("./plugin.so", RTLD_NOW | RTLD_LOCAL); }
