// spidercube's tables for C++17: the C interface with types, ownership and exceptions.
#ifndef SPIDERCUBE_HPP
#define SPIDERCUBE_HPP

#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "spidercube.h"

namespace spidercube {

// A failed call. Like any exception that leaves a role, it fails the durable task in hand or else the job.
class Error : public std::runtime_error {
public:
    explicit Error(int code) : std::runtime_error(spc_last_error()), status(code) {}
    int status;  // Such as SPC_ERROR_NAME.
};

// Thrown by an insert of a durable task while the job winds down. A role that lets it out ends quietly.
struct Stopping {};

// Throws the error of a call to the C interface, and passes any other status on.
inline int check(int status) {
    if (status < 0) throw Error(spc_status());
    if (status == SPC_STOPPING) throw Stopping{};
    return status;
}

namespace detail {

template <class T>
constexpr int kind_of() {
    static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "a column holds numbers or text");
    constexpr int step = sizeof(T) == 1 ? 0 : sizeof(T) == 2 ? 1 : sizeof(T) == 4 ? 2 : 3;
    if constexpr (std::is_same_v<T, bool>) return SPC_BOOL;
    if constexpr (std::is_same_v<T, char>) return SPC_TEXT;
    if constexpr (std::is_floating_point_v<T>) return sizeof(T) == 4 ? SPC_F32 : SPC_F64;
    return (std::is_signed_v<T> ? SPC_I8 : SPC_U8) + step;
}

// Gives `call` the kind, address and count of a number, of text, or of a contiguous container.
template <class T, class Call>
auto with_values(T &value, Call call) {
    if constexpr (std::is_arithmetic_v<T>) {
        return call(kind_of<std::remove_const_t<T>>(), &value, size_t{1});
    } else if constexpr (std::is_const_v<T> && std::is_convertible_v<T &, const char *>) {
        const char *text = value;
        return call(SPC_TEXT, text, text ? std::string_view(text).size() : size_t{1});
    } else {
        return call(kind_of<std::decay_t<decltype(*std::data(value))>>(), std::data(value), std::size(value));
    }
}

// Throws the error of a call that returned a value.
template <class T>
T checked(T value) {
    if (const int status = spc_status(); status < 0) throw Error(status);
    return value;
}

}  // namespace detail

// What a call with a timeout found.
enum class Found { row = SPC_OK, ended = SPC_ENDED, not_yet = SPC_NOT_YET };

// A column of a batch, which borrows its values. `offsets` cuts text or arrays into rows of unequal length.
template <class Values>
spc_column column(const char *name, const Values &values, const int64_t *offsets = nullptr) {
    return detail::with_values(values, [&](int kind, const void *data, size_t count) {
        return spc_column{name, kind, data, count, offsets};
    });
}

// An open select. A thread has one on each table.
class Selection {
public:
    Selection(std::string table, const char *predicate) : table_(std::move(table)) {
        check(spc_select(table_.c_str(), predicate));
    }
    ~Selection() {
        if (spc_end_select(table_.c_str()) < 0) spc_status();
    }
    Selection(const Selection &) = delete;
    Selection &operator=(const Selection &) = delete;

    // Makes the first or next row the table's current row, if there is one.
    bool next() { return check(spc_next(table_.c_str())) == SPC_OK; }

private:
    std::string table_;
};

// A table's name. Each role's thread has its own next row and current row of it.
class Table {
public:
    explicit Table(std::string name) : name_(std::move(name)) {}
    const char *name() const { return name_.c_str(); }

    template <class T>
    const Table &set(const char *column, const T &value) const {
        check(detail::with_values(value, [&](auto... values) { return spc_set(name(), column, values...); }));
        return *this;
    }
    void insert() const { check(spc_insert(name())); }
    bool try_insert(double timeout = 0) const { return check(spc_try_insert(name(), timeout)) == SPC_OK; }
    // Says how many rows went in before the table stayed full for `timeout` seconds.
    size_t insert_batch(size_t rows, const std::vector<spc_column> &columns,
                        double timeout = SPC_FOREVER) const {
        check(spc_insert_batch(name(), rows, columns.data(), columns.size(), timeout, &rows));
        return rows;
    }
    void flush() const { check(spc_flush(name())); }
    void close() const { check(spc_close(name())); }

    // Adds a condition to the next call with a predicate: where("run", "==", 7).select_one().
    template <class T>
    const Table &where(const char *column, const char *comparison, const T &value) const {
        check(detail::with_values(
            value, [&](auto... values) { return spc_where(name(), column, comparison, values...); }));
        return *this;
    }
    // Takes a row, and is false once no match can come any more.
    bool select_and_delete(const char *predicate = nullptr) const {
        return check(spc_select_and_delete(name(), predicate)) == SPC_OK;
    }
    Found try_select_and_delete(const char *predicate = nullptr, double timeout = 0) const {
        return static_cast<Found>(check(spc_try_select_and_delete(name(), predicate, timeout)));
    }
    // Takes up to `most` rows, and says how many. It is 0 at the end.
    size_t select_and_delete_batch(size_t most, const char *predicate = nullptr) const {
        check(spc_select_and_delete_batch(name(), predicate, most, SPC_FOREVER, &most));
        return most;
    }
    bool select_one(const char *predicate = nullptr, double timeout = 0) const {
        return check(spc_select_one(name(), predicate, timeout)) == SPC_OK;
    }
    // Reads the match with the highest key in an ordered table.
    bool select_last(const char *predicate = nullptr) const {
        return check(spc_select_last(name(), predicate)) == SPC_OK;
    }
    [[nodiscard]] Selection select(const char *predicate = nullptr) const { return {name_, predicate}; }
    uint64_t erase(const char *predicate = nullptr) const {
        uint64_t deleted = 0;
        check(spc_delete(name(), predicate, &deleted));
        return deleted;
    }

    // Collectives of the threads of `roles`, or else of the caller's role; see spc_save and spc_load.
    void save(const std::string &folder, const char *roles = nullptr, bool replaces = false) const {
        check(spc_save(name(), folder.c_str(), roles, replaces));
    }
    void load(const std::string &folder, const char *roles = nullptr) const {
        check(spc_load(name(), folder.c_str(), roles));
    }

    // A column of the current row, as a number, a std::string or a std::vector.
    template <class T>
    T get(const char *column) const {
        T value{};
        if constexpr (!std::is_arithmetic_v<T>) value.resize(detail::checked(spc_length(name(), column)));
        check(detail::with_values(value, [&](auto... room) { return spc_get(name(), column, room..., nullptr); }));
        return value;
    }
    // Makes this row of the latest batch the current row.
    const Table &seek(size_t row) const {
        check(spc_seek(name(), row));
        return *this;
    }
    // A column of all the rows of the latest batch.
    template <class T>
    std::vector<T> get_column(const char *column) const {
        std::vector<T> values(detail::checked(spc_column_length(name(), column)));
        check(spc_get_column(name(), column, detail::kind_of<T>(), values.data(), values.size(), nullptr));
        return values;
    }

private:
    std::string name_;
};

// Collectives of the threads of some roles, such as "generator, worker", or else of the caller's role.
inline void barrier(const char *roles = nullptr) { check(spc_barrier(roles)); }

template <class T>
T sum(T values, const char *roles = nullptr) {
    check(detail::with_values(values, [&](auto... own) { return spc_sum(roles, own...); }));
    return values;
}

template <class T>
T prefix_sum(T values, const char *roles = nullptr) {
    check(detail::with_values(values, [&](auto... own) { return spc_prefix_sum(roles, own...); }));
    return values;
}

// Every member passes as many values, and gets those of the one that `sends`.
template <class T>
T broadcast(T values, bool sends, const char *roles = nullptr) {
    check(detail::with_values(values, [&](auto... own) { return spc_broadcast(roles, sends, own...); }));
    return values;
}

inline int rank() { return detail::checked(spc_rank()); }
inline int ranks() { return detail::checked(spc_ranks()); }
inline int role_rank() { return detail::checked(spc_role_rank()); }
inline int role_ranks() { return detail::checked(spc_role_ranks()); }
inline int thread() { return detail::checked(spc_thread()); }

// Keeps spidercube started, for several jobs or for communicators.
class World {
public:
    World() { check(spc_start()); }
    // Adopts the program's communicator: World(MPI_Comm_c2f(communicator)). Let it go before MPI_Finalize.
    explicit World(int communicator) { check(spc_adopt_f(communicator)); }
    ~World() {
        if (spc_finish() < 0) spc_fail(spc_last_error());
    }
    World(const World &) = delete;
    World &operator=(const World &) = delete;
};

// A layout file with the code of its roles.
class Job {
public:
    explicit Job(std::string layout) : layout_(std::move(layout)) {}

    // One thread runs it on each of the role's ranks.
    void role(std::string name, std::function<void()> code) {
        roles_.push_back({std::move(name), std::move(code), spc_role});
    }
    // The code is thread-safe, and runs on as many threads as the layout says.
    void threaded_role(std::string name, std::function<void()> code) {
        roles_.push_back({std::move(name), std::move(code), spc_threaded_role});
    }

    // Makes the rows of table `tasks` durable work; see spc_durable.
    void durable(std::string output, std::string tasks, std::string results, std::string key) {
        durable_ = {std::move(output), std::move(tasks), std::move(results), std::move(key)};
    }
    // See spc_option.
    void option(std::string name, std::string value) { options_.emplace_back(std::move(name), std::move(value)); }

    // Gives an exit status for main. If that is not 0, the first rank has printed why.
    [[nodiscard]] int run() {
        if (const auto &names = durable_; !names.empty())
            check(spc_durable(names[0].c_str(), names[1].c_str(), names[2].c_str(), names[3].c_str()));
        for (const auto &[name, value] : options_) check(spc_option(name.c_str(), value.c_str()));
        for (Role &role : roles_) check(role.declare(role.name.c_str(), enter, &role.code));
        return spc_run(layout_.c_str());
    }

private:
    struct Role {
        std::string name;
        std::function<void()> code;
        int (*declare)(const char *, spc_code, void *);
    };

    static void enter(void *code) noexcept {
        try {
            (*static_cast<std::function<void()> *>(code))();
        } catch (const Stopping &) {
            return;
        } catch (const std::exception &error) {
            spc_fail(error.what());
        } catch (...) {
            spc_fail("an exception that is no std::exception was thrown");
        }
    }

    std::string layout_;
    std::vector<Role> roles_;
    std::vector<std::string> durable_;
    std::vector<std::pair<std::string, std::string>> options_;
};

}  // namespace spidercube

#endif
