// clFFT's generated kernels in one and two dimensions, driven through Khronos's C++ bindings.
#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_TARGET_OPENCL_VERSION 300
#include <CL/opencl.hpp>
#include <clFFT.h>

#include <cmath>
#include <cstdio>
#include <functional>
#include <numeric>
#include <vector>

static const char *const SOURCE = R"(
kernel void sawtooth(global float2 *samples, int period) {
    int i = get_global_id(0);
    samples[i] = (float2)(i % period, 1);
})";

// Prints the sum of the magnitudes of the transform's real and imaginary parts.
static void transform(const char *name, const cl::Program &program, std::vector<size_t> lengths) {
    cl::Context context = cl::Context::getDefault();
    cl::CommandQueue queue = cl::CommandQueue::getDefault();
    size_t count = std::accumulate(lengths.begin(), lengths.end(), size_t{1}, std::multiplies<>());
    cl::Buffer samples(context, CL_MEM_READ_WRITE, count * sizeof(cl_float2));
    cl::KernelFunctor<cl::Buffer, int> sawtooth(program, "sawtooth");
    sawtooth(cl::EnqueueArgs(queue, cl::NDRange(count)), samples, 7);

    clfftPlanHandle plan;
    clfftCreateDefaultPlan(&plan, context(), static_cast<clfftDim>(lengths.size()), lengths.data());
    clfftStatus status =
        clfftEnqueueTransform(plan, CLFFT_FORWARD, 1, &queue(), 0, nullptr, nullptr, &samples(), nullptr, nullptr);
    std::vector<float> spectrum(2 * count);
    cl::copy(queue, samples, spectrum.begin(), spectrum.end());
    clfftDestroyPlan(&plan);

    double total = 0;
    for (float value : spectrum) total += std::fabs(value);
    if (status == CLFFT_SUCCESS) std::printf("%s %.5g\n", name, total);
    else std::printf("%s failed with %d\n", name, status);
}

int main() {
    clfftSetupData setup;
    clfftInitSetupData(&setup);
    clfftSetup(&setup);
    cl::Program program(SOURCE, true);
    transform("one-dimension", program, {100});
    transform("two-dimensions", program, {30, 16});
    clfftTeardown();
}
