// weir from C++: the runtime in a unique_ptr, errors as exceptions, and answers as futures. Each line of
// standard input is an event or a batch.
//
//   futures PIPELINE < EVENTS
#include <weir.h>

#include <future>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

namespace {

struct Answer {
    int status;
    std::string json;
};

class Runtime {
  public:
    explicit Runtime(const char *pipeline) {
        if (!runtime_) throw std::bad_alloc();
        call(weir_set, "queue", "memory");
        call(weir_set, "workers", "auto");
        call(weir_load_file, pipeline);
        call(weir_start);
    }

    std::future<Answer> submit(const std::string &json) {
        auto promise = std::make_unique<std::promise<Answer>>();
        auto future = promise->get_future();
        call(weir_submit, nullptr, json.data(), json.size(), on_result, promise.get());
        // Since the call succeeded, on_result runs exactly once, and owns it.
        std::ignore = promise.release();
        return future;
    }

    void stop() {
        call(weir_stop, 5000, nullptr);
    }

  private:
    template <typename Function, typename... Arguments> void call(Function function, Arguments... arguments) {
        weir_error error;
        if (!function(runtime_.get(), arguments..., &error)) throw std::runtime_error(error.message);
    }

    // No exception may leave a callback.
    static void on_result(void *context, int status, const char *json, size_t length) noexcept {
        std::unique_ptr<std::promise<Answer>> promise(static_cast<std::promise<Answer> *>(context));
        try {
            promise->set_value({status, std::string(json, length)});
        } catch (...) {
            promise->set_exception(std::current_exception());
        }
    }

    std::unique_ptr<weir, decltype(&weir_free)> runtime_{weir_create(), weir_free};
};

} // namespace

int main(int argc, char **argv) try {
    if (argc != 2) throw std::invalid_argument("usage: futures PIPELINE < EVENTS");
    Runtime runtime(argv[1]);
    std::vector<std::future<Answer>> answers;
    for (std::string line; std::getline(std::cin, line);)
        answers.push_back(runtime.submit(line));
    for (auto &future : answers) {
        Answer answer = future.get();
        std::cout << answer.status << ' ' << answer.json << '\n';
    }
    runtime.stop();
} catch (const std::exception &failure) {
    std::cerr << "futures: " << failure.what() << '\n';
    return 1;
}
