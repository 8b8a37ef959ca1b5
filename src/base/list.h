/* list.h: an intrusive, circular, doubly linked list. A node that is on no list points to itself,
 * so membership needs no flag and removing twice is harmless. */
#ifndef BASE_LIST_H
#define BASE_LIST_H

#include "base/util.h"

#include <stdbool.h>

struct list {
	struct list *next;
	struct list *prev;
};

static inline void list_init(struct list *list)
{
	list->next = list;
	list->prev = list;
}

static inline bool list_empty(const struct list *list)
{
	return list->next == list;
}

static inline bool list_linked(const struct list *node)
{
	return node->next != node;
}

static inline void list_append(struct list *list, struct list *node)
{
	node->prev = list->prev;
	node->next = list;
	list->prev->next = node;
	list->prev = node;
}

static inline void list_prepend(struct list *list, struct list *node)
{
	list_append(list->next, node);
}

static inline void list_remove(struct list *node)
{
	node->prev->next = node->next;
	node->next->prev = node->prev;
	list_init(node);
}

/* Appends node unless it is already on a list. */
static inline void list_ensure(struct list *list, struct list *node)
{
	if (!list_linked(node))
		list_append(list, node);
}

/* Removes and returns the first node, or NULL. */
static inline struct list *list_pop(struct list *list)
{
	struct list *node = list->next;

	if (node == list)
		return NULL;
	list->next = node->next;
	node->next->prev = list;
	list_init(node);
	return node;
}

/* Moves every node of from to the end of list. */
static inline void list_splice(struct list *list, struct list *from)
{
	if (list_empty(from))
		return;
	from->next->prev = list->prev;
	list->prev->next = from->next;
	from->prev->next = list;
	list->prev = from->prev;
	list_init(from);
}

/* The body may remove node, but no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses): node is a declarator */
#define list_for_each(node, head)                                                                  \
	for (struct list *node = (head)->next, *node##_after = node->next; node != (head);         \
	     node = node##_after, node##_after = node->next)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
