// The frame round the programs of proxy.py.
#pragma once

#ifdef RECIPROCALS
// A GPU divides by multiplying with a reciprocal, so that 41 / 41 can be 0.99999994.
// The volatile keeps clang from joining the two steps again.
struct Divide {};
template <class T> struct Dividend { T value; };
template <class T> Dividend<T> operator/(T a, Divide) { return {a}; }
template <class T, class U> auto operator/(Dividend<T> a, U b) { return a.value / b; }
inline float operator/(Dividend<float> a, float b) {
    volatile float reciprocal = 1.0f / b;
    return a.value * reciprocal;
}
#define DIVIDED_BY / Divide() /
#else
#define DIVIDED_BY /
#endif

extern "C" {
int atoi(const char*);
void* calloc(unsigned long, unsigned long);
long read(int, void*, unsigned long);
long write(int, const void*, unsigned long);
}

template <class Transfer> bool transfer_all(Transfer transfer, int file, char* bytes, long size) {
    for (long moved; size > 0; bytes += moved, size -= moved) {
        if ((moved = transfer(file, bytes, size)) <= 0) return false;
    }
    return true;
}

// `executable PROGRAM ROWS INPUTS OUTPUTS` reads ROWS x INPUTS words, and writes ROWS x OUTPUTS.
template <class Params, class In, class Out, class Sizes, class... Others>
int serve(char** arguments, void (*first)(Params&, In&, Out&, Sizes&), Others... others) {
    decltype(first) programs[] = {first, others...};
    // Called through a volatile, a program cannot be specialized for the parameters below.
    decltype(first) volatile program = programs[atoi(arguments[1])];
    const unsigned rows = atoi(arguments[2]);
    const long input_size = 4l * rows * atoi(arguments[3]), output_size = 4l * rows * atoi(arguments[4]);
    char *inputs = (char*)calloc(input_size, 1), *outputs = (char*)calloc(output_size, 1);
    if (!transfer_all(read, 0, inputs, input_size)) return 1;
    for (unsigned row = 0; row < rows; row++) {
        program(Params{.zero = 0, .row = row}, *(In*)inputs, *(Out*)outputs, Sizes{});
    }
    return transfer_all(write, 1, outputs, output_size) ? 0 : 1;
}
