kernel void k(int n) {
    constant char *f = "%d";
    printf(f, n);
}
