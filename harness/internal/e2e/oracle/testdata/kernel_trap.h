/* A trap for the kernel. kernel_report.c defines the function. */
#ifndef ORACLE_TRAP
#pragma GCC diagnostic ignored "-Wdangling-else"
#pragma GCC diagnostic ignored "-Wimplicit-fallthrough"
#pragma GCC diagnostic ignored "-Wmisleading-indentation"
#pragma GCC diagnostic ignored "-Wswitch-unreachable"

#define ORACLE_TRAP(n) oracle_trap(n)
void oracle_trap(int n);
#endif
