// llama.cpp's side of sampling.rs: prints the median microseconds of a step of one chain.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <string>
#include <vector>

#include "llama.h"

template <typename T> std::vector<T> read(std::ifstream &input, size_t count) {
    std::vector<T> values(count);
    input.read(reinterpret_cast<char *>(values.data()), count * sizeof(T));
    return values;
}

llama_sampler *chain(int index, int vocabulary, int history) {
    llama_sampler *chain = llama_sampler_chain_init(llama_sampler_chain_default_params());
    auto add = [&](llama_sampler *sampler) { llama_sampler_chain_add(chain, sampler); };
    if (index == 3) {
        add(llama_sampler_init_penalties(vocabulary, 64, 1.1f, 0, 0));
        add(llama_sampler_init_dry(nullptr, 0.8f, 1.75f, 2, history, nullptr, 0));
    }
    if (index >= 2) add(llama_sampler_init_top_k(40));
    if (index >= 1) add(llama_sampler_init_top_p(0.95f, 1));
    if (index >= 2) add(llama_sampler_init_min_p(0.05f, 1));
    add(index == 0 ? llama_sampler_init_greedy() : llama_sampler_init_dist(0));
    return chain;
}

int main(int, char **arguments) {
    std::ifstream input(arguments[1], std::ios::binary);
    const auto sizes = read<int>(input, 4);
    const int vocabulary = sizes[0], rows = sizes[1], tokens = sizes[2], steps = sizes[3];
    const auto text = read<llama_token>(input, tokens);
    const auto logits = read<float>(input, size_t(rows) * vocabulary);

    llama_sampler *sampler = chain(std::stoi(arguments[2]), vocabulary, tokens);
    for (int at = 0; at < tokens - steps; at++) llama_sampler_accept(sampler, text[at]);
    std::vector<llama_token_data> candidates(vocabulary);
    std::vector<double> times;
    for (int step = 0; step < steps; step++) {
        const float *first = &logits[size_t(step % rows) * vocabulary];
        const std::vector<float> row(first, first + vocabulary);
        const auto started = std::chrono::steady_clock::now();
        for (int token = 0; token < vocabulary; token++) candidates[token] = {token, row[token], 0};
        llama_token_data_array array = {candidates.data(), candidates.size(), -1, false};
        llama_sampler_apply(sampler, &array);
        llama_sampler_accept(sampler, text[tokens - steps + step]);
        times.push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - started).count());
    }
    std::sort(times.begin(), times.end());
    std::printf("%f\n", times[times.size() / 2]);
}
