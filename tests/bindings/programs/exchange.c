#include <stdio.h>
#include <string.h>

#include "expect.h"

static const double HALVES[] = {0, 0.5, 1};

static void producer(void *context) {
    EXPECT(strcmp(context, "context") == 0);
    int32_t ids[50], smalls[50];
    int64_t bigs[50], name_at[51] = {0}, list_at[51] = {0}, blob_at[51] = {0};
    double xs[50], lists[150];
    bool flags[50];
    char names[400];
    uint8_t blobs[100];
    for (int i = 0; i < 50; ++i) {
        const uint8_t blob[] = {(uint8_t)i, (uint8_t)i};
        sprintf(names, "é'%d", i);
        spc_set_int("rows", "id", i);
        spc_set_int("rows", "small", -i);
        spc_set_int("rows", "big", (1LL << 40) + i);
        spc_set_double("rows", "x", i / 4.0);
        spc_set_int("rows", "flag", i % 2);
        spc_set_text("rows", "name", names);
        spc_set("rows", "list", SPC_F64, HALVES, (size_t)i % 4);
        spc_set("rows", "blob", SPC_U8, blob, (size_t)i % 3);
        spc_insert("rows");
    }
    for (int i = 50, row = 0; i < 100; ++i, ++row) {
        ids[row] = i, smalls[row] = -i, bigs[row] = (1LL << 40) + i, xs[row] = i / 4.0, flags[row] = i % 2;
        name_at[row + 1] = name_at[row] + sprintf(names + name_at[row], "é'%d", i);
        list_at[row + 1] = list_at[row] + i % 4;
        blob_at[row + 1] = blob_at[row] + i % 3;
        memcpy(lists + list_at[row], HALVES, sizeof(double) * (size_t)(i % 4));
        memset(blobs + blob_at[row], i, (size_t)i % 3);
    }
    const spc_column columns[] = {
        {"blob", SPC_U8, blobs, 100, blob_at}, {"id", SPC_I32, ids, 50, NULL},
        {"small", SPC_I32, smalls, 50, NULL},  {"big", SPC_I64, bigs, 50, NULL},
        {"x", SPC_F64, xs, 50, NULL},          {"flag", SPC_BOOL, flags, 50, NULL},
        {"name", SPC_TEXT, names, 400, name_at}, {"list", SPC_F64, lists, (size_t)list_at[50], list_at},
    };
    spc_insert_batch("rows", 50, columns, 8, SPC_FOREVER, NULL);
    spc_flush("rows");
    spc_barrier("producer, consumer");
}

static int64_t checked_id(void) {
    const int64_t i = spc_get_int("rows", "id");
    char name[16], expected[32];
    double list[3];
    uint8_t blob[2] = {(uint8_t)i, (uint8_t)i};
    size_t length;
    sprintf(expected, "é'%d", (int)i);
    spc_get_text("rows", "name", name, sizeof name);
    spc_get("rows", "list", SPC_F64, list, 3, &length);
    spc_get("rows", "blob", SPC_U8, blob, (size_t)i % 3, NULL);
    EXPECT(spc_get_int("rows", "small") == -i && spc_get_int("rows", "big") == (1LL << 40) + i);
    EXPECT(spc_get_double("rows", "x") == (double)i / 4 && spc_get_int("rows", "flag") == i % 2);
    EXPECT(strcmp(name, expected) == 0 && blob[0] == i && blob[1] == i);
    EXPECT(length == (size_t)i % 4 && memcmp(list, HALVES, length * sizeof(double)) == 0);
    return i;
}

static void consumer(void *context) {
    (void)context;
    int64_t selected = 0, total = 0, ids[8], offsets[9], before = 1, word = 7 * spc_role_rank();
    uint64_t deleted;
    spc_barrier("producer, consumer");
    for (spc_select("rows", "id < 10"); spc_next("rows") == SPC_OK;) selected += checked_id();
    spc_where("rows", "name", "==", SPC_TEXT, "é'77", 5);
    EXPECT(selected == 45 && spc_select_one("rows", NULL, 0) == SPC_OK && checked_id() == 77);
    spc_save("rows", "saved", NULL, false);
    spc_load("copy", "saved", "consumer");
    spc_select("copy", "20 <= id < 70");
    for (int id = 20; id < 70; ++id) EXPECT(spc_next("copy") == SPC_OK && spc_get_int("copy", "id") == id);
    EXPECT(spc_select_last("copy", "id <= 41.5") == SPC_OK && spc_get_int("copy", "id") == 41);
    EXPECT(spc_select_last("copy", "id > 99") == SPC_ENDED);
    spc_barrier(NULL);
    spc_delete("rows", "id >= 90", &deleted);
    spc_sum(NULL, SPC_U64, &deleted, 1);
    while (spc_select_and_delete("rows", "id < 40") == SPC_OK) total += checked_id();
    for (size_t rows; spc_select_and_delete_batch("rows", NULL, 8, SPC_FOREVER, &rows) == SPC_OK;) {
        double lists[24];
        spc_bytes blobs[8];
        spc_get_column("rows", "id", SPC_I64, ids, 8, NULL);
        spc_get_column("rows", "list", SPC_F64, lists, 24, offsets);
        spc_view_column("rows", "blob", blobs, 8);
        for (size_t row = 0; row < rows; ++row) {
            spc_seek("rows", row);
            EXPECT(checked_id() == ids[row] && offsets[row + 1] - offsets[row] == ids[row] % 4);
            EXPECT(blobs[row].size == (size_t)ids[row] % 3 && (!blobs[row].size || *blobs[row].data == ids[row]));
            total += ids[row];
        }
    }
    spc_sum("consumer", SPC_I64, &total, 1);
    spc_prefix_sum(NULL, SPC_I64, &before, 1);
    spc_broadcast(NULL, spc_role_rank() == 1, SPC_I64, &word, 1);
    EXPECT(before == spc_role_rank() && word == 7 && spc_role_ranks() == 2 && spc_ranks() == 3);
    if (spc_rank() == 1) printf("%d deleted, sum %d\n", (int)deleted, (int)total);
}

int main(void) {
    spc_role("producer", producer, "context");
    spc_role("consumer", consumer, NULL);
    return spc_run("exchange.toml");
}
