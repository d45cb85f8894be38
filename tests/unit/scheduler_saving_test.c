/* Tests the part that the scheduler's core has in saving named values, and in restoring them. */
#include "tests/unit/scheduler_rig.h"

enum {
    SAVING_CLIENT = W3, /* a second client, in the role of `treadle down` */
};

/* Gives the name to a buffer or, if `buffer` is 0, removes the name. */
static void publish_name(const char *name, uint64_t buffer)
{
    FROM(CLIENT, publish, .request = take_id(), .buffer = buffer, .name = name);
    end_turn();
}

static void stamp_names(uint64_t salt)
{
    FROM(CLIENT, stamp_names, .request = take_id(), .salt = salt);
    end_turn();
}

/* Returns a mailbox with the messages of the reply, which stay there until the next call. */
static struct mailbox *list_names(struct msg_list_names request)
{
    static struct mailbox listing;
    mail_discard_all(&mail[CLIENT]);
    mail_discard_all(&listing);
    request.request = take_id();
    deliver_body(CLIENT, MSG_list_names, &request);
    struct span value = TAKE(&mail[CLIENT], ready)->value;
    require(bytes_append(&listing.unread, value.data, value.size));
    return &listing;
}

/* Lists all the names, and returns the status of the first. */
static struct msg_name_status first_status(void)
{
    return *TAKE(list_names((struct msg_list_names){}), name_status);
}

START_TEST(a_stamp_lasts_as_long_as_the_value)
{
    uint64_t first = make_buffer_on(W0, MIB, 0);
    uint64_t copy = make_buffer_on(W1, MIB, 0);
    uint64_t other = make_buffer_on(W1, MIB, 0);
    publish_name("x", first);
    ck_assert_uint_eq(first_status().stamp, 0);
    stamp_names(1000);
    uint64_t original = first_status().stamp;
    stamp_names(2000);
    FROM(CLIENT, restore_name, .name = "x", .stamp = original, .buffer = copy);
    ck_assert_uint_eq(first_status().buffer, copy);
    ck_assert_uint_eq(first_status().stamp, original);

    /* A name that has been given a new value, or has been removed, is not restored. */
    publish_name("x", other);
    stamp_names(3000);
    FROM(CLIENT, restore_name, .name = "x", .stamp = original, .buffer = copy);
    ck_assert_uint_eq(first_status().buffer, other);

    publish_name("x", 0);
    FROM(CLIENT, restore_name, .name = "x", .stamp = original, .buffer = copy);
    assert_mail(list_names((struct msg_list_names){}), name_status, 0);
    require(!DELIVER(CLIENT, restore_name, .name = "x", .stamp = original, .buffer = other + 1));
}
END_TEST

/* Lists the names as if that worker were about to leave, and returns the first's `is_leaving`. */
static bool query_is_leaving(const char *worker)
{
    struct msg_list_names request = {.leaving = {&worker, 1}};
    return TAKE(list_names(request), name_status)->is_leaving;
}

START_TEST(a_listing_says_where_values_are)
{
    publish_name("x", make_buffer_on(W0, MIB, 0));
    require(!query_is_leaving("w1"));
    require(query_is_leaving("w0"));
    ck_assert_str_eq(first_status().worker, "w0");
    EVENT(PEER_DISCONNECTED, .peer = W0);
    ck_assert_str_eq(first_status().worker, "");
}
END_TEST

START_TEST(a_long_listing_comes_in_parts)
{
    uint64_t buffer = make_buffer_on(W0, MIB, 0);
    for (int i = 0; i < 5000; i++) {
        char name[8];
        snprintf(name, sizeof name, "%04d", i);
        publish_name(name, buffer);
    }
    struct mailbox *part = list_names((struct msg_list_names){});
    assert_mail(part, name_status, 4096);
    require(TAKE(part, names_listed)->has_more);
    part = list_names((struct msg_list_names){.after = "4095"});
    assert_mail(part, name_status, 5000 - 4096);
    require(!TAKE(part, names_listed)->has_more);
}
END_TEST

START_TEST(names_are_frozen_while_the_client_that_asked_stays)
{
    uint64_t buffer = make_buffer_on(W0, MIB, 0);
    require(deliver_arrival(SAVING_CLIENT, PROGRAM_CLIENT, "command"));
    FROM(SAVING_CLIENT, freeze_names, );
    publish_name("x", buffer);
    assert_contains(TAKE(&mail[CLIENT], failed)->message, "the cluster is being stopped");
    assert_mail(list_names((struct msg_list_names){}), name_status, 0);

    EVENT(PEER_LEFT, .peer = SAVING_CLIENT);
    publish_name("x", buffer);
    ck_assert_uint_eq(first_status().buffer, buffer);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("saving");
    add_tests(suite, "core", start_with_two_workers, stop_scheduler,
              TESTS(a_stamp_lasts_as_long_as_the_value, a_listing_says_where_values_are,
                    a_long_listing_comes_in_parts,
                    names_are_frozen_while_the_client_that_asked_stays));
    return suite;
}
