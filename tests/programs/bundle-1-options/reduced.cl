kernel void k() {
    get_local_size(3);
}
