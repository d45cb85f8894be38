/* The scheduler's part in saving named values. */
#include "tests/unit/scheduler_rig.h"

enum {
    COMMAND = W2 + 1, /* a second client */
};

static void publish(const char *name, uint64_t buffer)
{
    SAY(CLIENT, publish, .request = ++last_id, .buffer = buffer, .name = name);
    end_turn();
}

static void stamp(uint64_t salt)
{
    SAY(CLIENT, stamp_names, .request = ++last_id, .salt = salt);
    end_turn();
}

/* Gives the answer's messages, which last until the next call. */
static struct mailbox *list(struct msg_list_names request)
{
    static struct mailbox listing;
    mail[CLIENT].unread.size = listing.unread.size = 0;
    request.request = ++last_id;
    require(message_encode(&draft, MSG_list_names, &request) && send_draft(CLIENT));
    struct span value = TAKE(&mail[CLIENT], ready)->value;
    require(bytes_append(&listing.unread, value.data, value.size));
    return &listing;
}

static struct msg_name_status first_status(void)
{
    return *TAKE(list((struct msg_list_names){}), name_status);
}

START_TEST(a_stamp_lasts_as_long_as_the_value)
{
    uint64_t first = make_on(W0, MIB, 0), copy = make_on(W1, MIB, 0), other = make_on(W1, MIB, 0);
    publish("x", first);
    ck_assert_uint_eq(first_status().stamp, 0);
    stamp(1000);
    uint64_t original = first_status().stamp;
    stamp(2000);
    SAY(CLIENT, restore_name, .name = "x", .stamp = original, .buffer = copy);
    ck_assert_uint_eq(first_status().buffer, copy);
    ck_assert_uint_eq(first_status().stamp, original);

    publish("x", other);
    stamp(3000);
    SAY(CLIENT, restore_name, .name = "x", .stamp = original, .buffer = copy);
    ck_assert_uint_eq(first_status().buffer, other);

    publish("x", 0);
    SAY(CLIENT, restore_name, .name = "x", .stamp = original, .buffer = copy);
    assert_mail(list((struct msg_list_names){}), name_status, 0);
    require(!ACCEPTS(CLIENT, restore_name, .name = "x", .stamp = original, .buffer = other + 1));
}
END_TEST

START_TEST(a_listing_says_where_values_are)
{
    publish("x", make_on(W0, MIB, 0));
    const char *leaving = "w1";
    require(
        !TAKE(list((struct msg_list_names){.leaving = {&leaving, 1}}), name_status)->is_leaving);
    leaving = "w0";
    require(TAKE(list((struct msg_list_names){.leaving = {&leaving, 1}}), name_status)->is_leaving);
    ck_assert_str_eq(first_status().worker, "w0");
    happen(PEER_DISCONNECTED, W0);
    ck_assert_str_eq(first_status().worker, "");
}
END_TEST

START_TEST(a_long_listing_comes_in_parts)
{
    uint64_t buffer = make_on(W0, MIB, 0);
    for (int i = 0; i < 5000; i++) {
        char name[8];
        snprintf(name, sizeof name, "%04d", i);
        publish(name, buffer);
    }
    struct mailbox *part = list((struct msg_list_names){});
    assert_mail(part, name_status, 4096);
    require(TAKE(part, names_listed)->has_more);
    part = list((struct msg_list_names){.after = "4095"});
    assert_mail(part, name_status, 5000 - 4096);
    require(!TAKE(part, names_listed)->has_more);
}
END_TEST

START_TEST(names_are_frozen_while_the_client_that_asked_stays)
{
    uint64_t buffer = make_on(W0, MIB, 0);
    require(arrive(COMMAND, PROGRAM_CLIENT, "command"));
    SAY(COMMAND, freeze_names, );
    publish("x", buffer);
    assert_contains(TAKE(&mail[CLIENT], failed)->message, "the cluster is being stopped");
    assert_mail(list((struct msg_list_names){}), name_status, 0);

    happen(PEER_LEFT, COMMAND);
    publish("x", buffer);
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
