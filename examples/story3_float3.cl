/* This is valid, and crashed one driver's compiler. */
kernel void show(float3 position)
{
    printf("at %f, %f, %f\n", position.x, position.y, position.z);
}
