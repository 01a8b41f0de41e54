#include <spidercube.h>

#define EXPECT(condition) ((condition) ? (void)0 : spc_fail("expected " #condition))
