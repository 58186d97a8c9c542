/* The operations behind admin_perform: what this folder's files share. Each fills in the answer. */
#pragma once

#include "admin/document.h"
#include "admin/perform.h"

/* ---- status.c ---- */

bool admin_report_status(const admin_subject *subject, document *answer, error *err);

/* ---- dead_letters.c ---- */

bool admin_page_letters(const admin_subject *subject, const admin_request *request, document *answer,
                        error *err);

/* ---- backlogs.c ---- */

bool admin_hold_backlog(const admin_subject *subject, const admin_request *request, document *answer,
                        error *err);
bool admin_peek_backlog(const admin_subject *subject, const admin_request *request, document *answer,
                        error *err);
bool admin_clear_backlog(const admin_subject *subject, const admin_request *request, document *answer,
                         error *err);
