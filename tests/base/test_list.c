/* The intrusive list. */
#include "base/list.h"
#include "support/test.h"

typedef struct item {
    int number;
    cv_list node;
} item;

static void fill(cv_list *list, item *items, int count)
{
    cv_list_init(list);
    for (int i = 0; i < count; i++) {
        items[i].number = i;
        cv_list_append(list, &items[i].node);
    }
}

static void pops_in_the_order_of_appending(void **state)
{
    (void)state;
    cv_list list;
    item items[3];
    fill(&list, items, 3);
    for (int i = 0; i < 3; i++) {
        assert_false(cv_list_empty(&list));
        assert_ptr_equal(cv_list_pop(&list), &items[i].node);
        assert_true(cv_list_empty(&items[i].node));
    }
    assert_true(cv_list_empty(&list));
    assert_null(cv_list_pop(&list));
}

static void a_walk_may_remove_its_node_even_twice(void **state)
{
    (void)state;
    cv_list list;
    item items[5];
    fill(&list, items, 5);
    int visited = 0;
    CV_LIST_EACH (node, &list) {
        assert_int_equal(CV_CONTAINER(node, item, node)->number, visited);
        if (visited++ % 2 == 0) {
            cv_list_remove(node);
            cv_list_remove(node);
        }
    }
    assert_int_equal(visited, 5);
    assert_ptr_equal(list.prev, &items[3].node);
    assert_ptr_equal(cv_list_pop(&list), &items[1].node);
    assert_ptr_equal(cv_list_pop(&list), &items[3].node);
    assert_null(cv_list_pop(&list));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pops_in_the_order_of_appending),
        cmocka_unit_test(a_walk_may_remove_its_node_even_twice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
