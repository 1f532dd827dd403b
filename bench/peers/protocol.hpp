// The contestant's side of the protocol that ../README.md describes.
#pragma once

#include <malloc.h>

#include <algorithm>
#include <functional>
#include <iomanip>
#include <iostream>
#include <map>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "arena.hpp"
#include "elements.hpp"
#include "stopwatch.hpp"

// Thrown when the library has no tuned code for a case.
struct Declined : std::runtime_error {
    using std::runtime_error::runtime_error;
};

class Request {
public:
    explicit Request(const std::string& line) {
        std::istringstream words(line);
        words >> command;
        for (std::string word; words >> word;) {
            const size_t equals = word.find('=');
            fields[word.substr(0, equals)] = word.substr(equals + 1);
        }
    }

    const std::string& text(const std::string& key) const {
        const auto field = fields.find(key);
        if (field == fields.end()) throw std::runtime_error("the request has no " + key);
        return field->second;
    }
    int64_t integer(const std::string& key) const { return std::stoll(text(key)); }
    double real(const std::string& key) const { return std::stod(text(key)); }
    bool flag(const std::string& key) const { return text(key) == "true"; }

    std::string command;

private:
    std::map<std::string, std::string> fields;
};

// A case that is ready to run.
struct Job {
    // Makes one call, on the given copy of the rotated operands.
    std::function<void(int64_t)> run;
    // Reads the result at a row-major index.
    std::function<double(int64_t)> output;
    double setup_seconds = 0;
    std::string kernel = "";
    // For a case that is checked whole: writes the result to files.
    std::function<void()> save = [] {};
    // How many steps the last call took, if it is a solver.
    std::function<int64_t()> iterations = nullptr;
};

// The median time of one call. Calls are batched so that reading the clock does not show. A budget of zero asks
// for one call, with no warm-up.
inline double median_seconds(const std::function<void()>& call, double budget) {
    if (budget == 0) return seconds_of(call);
    int64_t warm_up_calls = 0;
    for (const Stopwatch warm_up; warm_up_calls == 0 || warm_up.seconds() < budget / 4; ++warm_up_calls) call();
    const int64_t batch = std::max<int64_t>(1, warm_up_calls / 8);
    std::vector<double> samples;
    for (const Stopwatch total; samples.size() < 3 || total.seconds() < budget;) {
        const Stopwatch sample;
        for (int64_t i = 0; i < batch; ++i) call();
        samples.push_back(sample.seconds() / batch);
    }
    std::sort(samples.begin(), samples.end());
    return samples[samples.size() / 2];
}

using Prepare = std::function<Job(const Request&, Arena&)>;

class Contestant {
public:
    explicit Contestant(Prepare make_job) : make_job(std::move(make_job)) {}

    // Answers requests until standard input closes.
    void serve() {
        std::cout << std::setprecision(17);
        for (std::string line; std::getline(std::cin, line); std::cout << std::endl) {
            const Request request(line);
            if (request.command == "prepare") {
                prepare(request);
            } else if (request.command == "time") {
                time(request);
            } else if (request.command == "release") {
                job.reset();
                arena.reset();
                // Where the allocator keeps freed memory, that would count towards the next case's peak.
                malloc_trim(0);
                std::cout << "{}";
            } else {
                throw std::runtime_error("unknown command " + request.command);
            }
        }
    }

private:
    void prepare(const Request& request) {
        try {
            job = make_job(request, arena.emplace());
        } catch (const Declined& reason) {
            std::cout << R"({"declined":)" << std::quoted(reason.what()) << "}";
            return;
        }
        copies = request.integer("copies");
        copy = 0;
        const double first_seconds = seconds_of([this] { job->run(copy); });
        job->save();
        std::cout << R"({"setup_seconds":)" << job->setup_seconds << R"(,"first_seconds":)" << first_seconds;
        if (job->iterations) std::cout << R"(,"iterations":)" << job->iterations();
        std::cout << R"(,"kernel":)" << std::quoted(job->kernel) << R"(,"probes":[)";
        std::istringstream probes(request.text("probes"));
        const char* separator = "";
        for (std::string index; std::getline(probes, index, ','); separator = ",") {
            std::cout << separator << job->output(std::stoll(index));
        }
        std::cout << "]}";
    }

    void time(const Request& request) {
        const auto call = [this] {
            if (++copy == copies) copy = 0;
            job->run(copy);
        };
        std::cout << R"({"seconds":)" << median_seconds(call, request.real("budget")) << "}";
    }

    Prepare make_job;
    std::optional<Arena> arena;
    std::optional<Job> job;
    int64_t copies = 1;
    int64_t copy = 0;
};
