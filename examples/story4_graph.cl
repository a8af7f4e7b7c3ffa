/* The host fills the struct with its own pointers, which mean nothing on the device. */
typedef struct {
    int vertices;
    int *first_edge;
} graph;

kernel void degree(global graph *g, global int *out)
{
    size_t vertex = get_global_id(0);
    out[vertex] = g->first_edge[vertex + 1] - g->first_edge[vertex];
}
