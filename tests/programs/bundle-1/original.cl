kernel void k(int n) { constant char *f = "%d\n"; printf(f, n); }
