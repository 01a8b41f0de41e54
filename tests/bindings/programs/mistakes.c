// Prints each mistaken call with its status and message, or with an argument leaves an error unread.
#include <stdio.h>
#include <string.h>

#include "expect.h"

#define SHOW(call) ((void)(call), show(#call))

static void show(const char *call) {
    const int status = spc_status();
    printf("%s -> %d %s\n", call, status, status ? spc_last_error() : "");
}

static void alone(void *context) {
    const int64_t descending[] = {0, 2, 1};
    const double numbers[] = {1, 2, 3};
    const spc_column uneven[] = {{"list", SPC_F64, numbers, 3, NULL}};
    const spc_column backwards[] = {{"list", SPC_F64, numbers, 3, descending}};
    char text[4];
    double one;
    if (context) {
        spc_set_int("rows", "colour", 1);
        while (strcmp(context, "loops") == 0 && spc_select_and_delete("rows", NULL) != SPC_ENDED) {}
        return;
    }
    SHOW(spc_insert("rose"));
    SHOW(spc_insert(NULL));
    SHOW(spc_set_int("rows", "colour", 1));
    SHOW(spc_set_int("rows", NULL, 1));
    SHOW(spc_set_int("rows", "id", 256));
    SHOW(spc_set_int("rows", "id", -1));
    SHOW(spc_set_double("rows", "id", 1));
    SHOW(spc_set_text("rows", "id", "12"));
    SHOW(spc_set_text("rows", "id", "1"));
    SHOW(spc_set_int("rows", "name", 1));
    SHOW(spc_set_text("rows", "name", "\xff"));
    SHOW(spc_set("rows", "list", SPC_F64, NULL, 2));
    SHOW(spc_set("rows", "list", 99, numbers, 2));
    SHOW(spc_set("rows", "list", SPC_F64, numbers, (size_t)-1));
    SHOW(spc_insert("rows"));
    SHOW(spc_insert_batch("rows", 2, uneven, 1, 0, NULL));
    SHOW(spc_insert_batch("rows", 2, backwards, 1, 0, NULL));
    SHOW(spc_get_int("rows", "id"));
    SHOW(spc_next("rows"));
    SHOW(spc_select("rows", "id <"));
    SHOW(spc_delete("rows", "colour == 1", NULL));
    SHOW(spc_try_select_and_delete("rows", NULL, -1));
    SHOW(spc_barrier("nobody"));
    SHOW(spc_start());

    spc_set_int("tiny", "id", 1);
    EXPECT(spc_try_select_and_delete("tiny", NULL, 0.01) == SPC_NOT_YET && spc_try_insert("tiny", 0) == SPC_OK);
    spc_set_int("tiny", "id", 2);
    EXPECT(spc_try_insert("tiny", 0.01) == SPC_NOT_YET);
    EXPECT(spc_select_and_delete("tiny", NULL) == SPC_OK && spc_insert("tiny") == SPC_OK);
    EXPECT(spc_select_and_delete("tiny", NULL) == SPC_OK && spc_get_int("tiny", "id") == 2);
    SHOW(spc_select_and_delete("tiny", NULL));

    spc_set_int("rows", "id", 1), spc_set_text("rows", "name", "four"), spc_set("rows", "list", SPC_F64, numbers, 3);
    spc_insert("rows");
    spc_select_one("rows", NULL, 0);
    SHOW(spc_get_text("rows", "name", text, sizeof text));
    SHOW(spc_get("rows", "list", SPC_F64, &one, 1, NULL));
    SHOW(spc_seek("rows", 1));
    spc_close("tiny");
    spc_set_int("tiny", "id", 3);
    SHOW(spc_insert("tiny"));
}

int main(int count, char **arguments) {
    SHOW(spc_rank());
    SHOW(spc_adopt_f(0));
    SHOW(spc_role("alone", NULL, NULL));
    SHOW(spc_option("colour", "red"));
    SHOW(spc_option("start", "retry"));
    spc_role("alone", alone, count > 1 ? arguments[1] : NULL);
    const int status = spc_run("alone.toml");
    SHOW(spc_flush("rows"));
    SHOW(spc_finish());
    SHOW((spc_start)());
    return status;
}
