// One thread and no memory: keeps its stream busy for a number of clock cycles.
extern "C" __global__ void spin(long long cycles) {
    const long long start = clock64();
    while (clock64() - start < cycles) {
    }
}
