extern "C" __global__ void empty() {}

// Takes time. The stand-in driver of the tests knows this kernel by its name and parameters.
extern "C" __global__ void churn(unsigned *data, unsigned salt, unsigned rounds, unsigned *finished) {
    unsigned index = blockIdx.x * blockDim.x + threadIdx.x, x = data[index];
    while (rounds--)
        x = x * x + salt;
    data[index] = x;
    if (index == 0)
        *finished = 1;
}
