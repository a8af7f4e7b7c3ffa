kernel void k(int n) {  printf("%d\n", n); }
