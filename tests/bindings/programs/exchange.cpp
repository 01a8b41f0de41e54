#include <iostream>
#include <spidercube.hpp>

#include "expect.h"

using namespace spidercube;

static const Table rows("rows");

static std::string name_of(int i) { return "é'" + std::to_string(i); }

static std::vector<double> list_of(int i) {
    std::vector<double> halves{0, 0.5, 1};
    halves.resize(static_cast<size_t>(i % 4));
    return halves;
}

static std::vector<uint8_t> blob_of(int i) {
    return std::vector<uint8_t>(static_cast<size_t>(i % 3), static_cast<uint8_t>(i));
}

static void producer() {
    for (int i = 0; i < 50; ++i) {
        rows.set("id", i).set("small", -i).set("big", (1LL << 40) + i).set("x", i / 4.0).set("flag", i % 2 == 1);
        rows.set("name", name_of(i)).set("list", list_of(i)).set("blob", blob_of(i)).insert();
    }
    std::vector<int> ids, smalls, flags;
    std::vector<int64_t> bigs, name_at{0}, list_at{0}, blob_at{0};
    std::vector<double> xs, lists;
    std::vector<uint8_t> blobs;
    std::string names;
    auto append = [](auto &values, const auto &more, auto &offsets) {
        values.insert(values.end(), more.begin(), more.end());
        offsets.push_back(static_cast<int64_t>(values.size()));
    };
    for (int i = 50; i < 100; ++i) {
        ids.push_back(i), smalls.push_back(-i), flags.push_back(i % 2);
        bigs.push_back((1LL << 40) + i), xs.push_back(i / 4.0);
        append(names, name_of(i), name_at), append(lists, list_of(i), list_at), append(blobs, blob_of(i), blob_at);
    }
    rows.insert_batch(50, {column("id", ids), column("small", smalls), column("big", bigs), column("x", xs),
                           column("flag", flags), column("name", names, name_at.data()),
                           column("list", lists, list_at.data()), column("blob", blobs, blob_at.data())});
    rows.close();
    barrier("producer, consumer");
}

static int checked_id() {
    const int i = rows.get<int>("id");
    EXPECT(rows.get<short>("small") == -i && rows.get<long long>("big") == (1LL << 40) + i);
    EXPECT(rows.get<double>("x") == i / 4.0 && rows.get<bool>("flag") == (i % 2 == 1));
    EXPECT(rows.get<std::string>("name") == name_of(i) && rows.get<std::vector<double>>("list") == list_of(i));
    EXPECT(rows.get<std::vector<uint8_t>>("blob") == blob_of(i));
    return i;
}

static void consumer() {
    int selected = 0, total = 0;
    barrier("producer, consumer");
    for (auto selection = rows.select("id < 10"); selection.next();) selected += checked_id();
    EXPECT(rows.select().next());
    EXPECT(selected == 45 && rows.where("name", "==", "é'77").select_one() && checked_id() == 77);
    try {
        rows.get<int>("x");
        spc_fail("a float became an integer");
    } catch (const Error &error) {
        EXPECT(error.status == SPC_ERROR_TYPE);
    }
    const Table copy("copy");
    rows.save("saved");
    copy.load("saved");
    auto range = copy.select("20 <= id < 70");
    for (int id = 20; id < 70; ++id) EXPECT(range.next() && copy.get<int>("id") == id);
    EXPECT(copy.select_last("id <= 41.5") && copy.get<int>("id") == 41 && !copy.select_last("id > 99"));
    barrier();
    const uint64_t deleted = sum(rows.where("id", ">=", 90).erase());
    while (rows.select_and_delete("id < 40")) total += checked_id();
    while (rows.select_and_delete_batch(8)) {
        size_t row = 0;
        for (int id : rows.get_column<int>("id")) {
            rows.seek(row++);
            EXPECT(checked_id() == id);
            total += id;
        }
    }
    total = sum(total);
    EXPECT(rows.try_select_and_delete(nullptr, 60) == Found::ended);
    EXPECT(prefix_sum(1) == role_rank() && broadcast(std::vector{role_rank()}, role_rank() == 1)[0] == 1);
    if (rank() == 1) std::cout << deleted << " deleted, sum " << total << "\n";
}

int main(int count, char **) {
    World world;
    Job job("exchange.toml");
    job.role("producer", count > 1 ? [] { throw std::out_of_range("no such run"); } : producer);
    job.role("consumer", consumer);
    return job.run();
}
