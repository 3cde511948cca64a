/* An intrusive circular list. A head and a node are the same type; an unlinked node is a ring of
 * one, so removing it twice is harmless. */
#ifndef CV_BASE_LIST_H
#define CV_BASE_LIST_H

#include <stdbool.h>

#include "base/compiler.h"

typedef struct cv_list {
    struct cv_list *next, *prev;
} cv_list;

static inline void cv_list_init(cv_list *list)
{
    list->next = list->prev = list;
}

/* For a head: it has no items. For a node: it is in no list. */
static inline bool cv_list_empty(const cv_list *list)
{
    return list->next == list;
}

static inline void cv_list_append(cv_list *list, cv_list *node)
{
    node->prev = list->prev;
    node->next = list;
    list->prev->next = node;
    list->prev = node;
}

static inline void cv_list_remove(cv_list *node)
{
    node->prev->next = node->next;
    node->next->prev = node->prev;
    cv_list_init(node);
}

/* Unlinks and returns the first node, or NULL. */
static inline cv_list *cv_list_pop(cv_list *list)
{
    cv_list *node = list->next;
    if (node == list)
        return NULL;
    list->next = node->next;
    node->next->prev = list;
    cv_list_init(node);
    return node;
}

/* Visits each node. The body may remove the current one, but no other. */
#define CV_LIST_EACH(node, list)                                                                   \
    for (cv_list * (node) = (list)->next, *node##_next = (node)->next; (node) != (list);           \
         (node) = node##_next, node##_next = (node)->next)

#endif
