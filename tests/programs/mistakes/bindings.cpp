// Each family of mistakes, made through the Khronos bindings. With an argument, none is made.
#define CL_HPP_TARGET_OPENCL_VERSION 300
#include <CL/opencl.hpp>

static bool fixed;
static const cl_mem_flags copy = CL_MEM_COPY_HOST_PTR;
static const char *source = R"(
    typedef struct { float mass; float4 speed; } Body;
    kernel void brake(global Body *bodies, float by) { bodies[get_global_id(0)].speed *= by; }
    kernel void twice(global float *v) { v[get_global_id(0)] *= 2; })";

struct Loose { float mass, speed[4]; };
struct Tight { float mass; cl_float4 speed; };

struct Simulation {
    cl::Context context{CL_DEVICE_TYPE_ALL};
    cl::CommandQueue queue{context}, other{context};
    cl::Program program{context, source, true};
    cl::Kernel brake{program, "brake"}, twice{program, "twice"};
    std::vector<Loose> loose{8, {1}};
    std::vector<Tight> tight{5, {1}};
    cl::Buffer buffer{context, copy, 160, tight.data()};

    void address_of_a_vector() {
        std::vector<float> values(40);
        queue.enqueueReadBuffer(buffer, CL_TRUE, 0, 160, fixed ? (void *)values.data() : &values); // host-memory-too-small `values.data()`
    }

    void temporary() {
        std::array<float, 40> values{1};
        queue.enqueueWriteBuffer(buffer, fixed, 0, sizeof values, values.data()); // freed-while-in-use has returned
    }

    void layout() {
        queue.enqueueWriteBuffer(buffer, CL_TRUE, 0, 160, fixed ? (void *)tight.data() : loose.data());
        const int factor = 2;
        brake.setArg(0, buffer);
        if (fixed) brake.setArg(1, 2.0f);
        else brake.setArg(1, factor); // data-of-other-type `int`
        queue.enqueueNDRangeKernel(brake, cl::NullRange, 4); // struct-layout-differs `speed`
        queue.enqueueReadBuffer(buffer, CL_TRUE, 0, 160, tight.data());
    }

    void doubles() {
        std::vector<double> wide(20, 1);
        std::vector<float> narrow(40, 1);
        cl::Buffer numbers(context, copy, 160, fixed ? (void *)narrow.data() : wide.data());
        twice.setArg(0, numbers);
        queue.enqueueNDRangeKernel(twice, cl::NullRange, 20); // data-of-other-type `double`
        queue.enqueueReadBuffer(numbers, CL_TRUE, 0, 160, narrow.data());
    }

    void race() {
        cl::Buffer numbers(context, 0, 160);
        std::vector<cl::Event> filled(1);
        other.enqueueFillBuffer(numbers, 1.0f, 0, 160, nullptr, &filled[0]);
        other.flush();
        twice.setArg(0, numbers);
        queue.enqueueNDRangeKernel(twice, cl::NullRange, 40, cl::NullRange, fixed ? &filled : nullptr); // unordered-commands
        other.finish();
    }

    void leak() {
        for (int step = 0; step < 70; step++) {
            auto *scratch = new cl::Buffer(context, 0, 64); // leak 70
            if (fixed) delete scratch;
        }
    }
};

int main(int argc, char **) {
    using S = Simulation;
    fixed = argc > 1;
    S simulation;
    for (auto step : {&S::address_of_a_vector, &S::temporary, &S::layout, &S::doubles, &S::race, &S::leak}) {
        (simulation.*step)();
        simulation.queue.finish();
    }
}
