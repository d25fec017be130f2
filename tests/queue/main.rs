//! One conformance suite for every store, and then what only one kind of store can get wrong.

mod admin;
mod breakers;
mod errors;
mod feeds;
mod harness;
mod history;
mod holds;
mod input;
mod keys;
mod large;
mod leases;
mod listing;
#[cfg(feature = "metrics")]
mod metrics;
mod network;
mod opening;
mod order;
mod outages;
mod pauses;
mod payloads;
mod plans;
mod policies;
mod pushing;
mod redis_access;
mod redis_limits;
mod redis_losses;
mod sentinel;
mod site;
mod sqlite_file;
mod stats;
mod throttles;
mod webhooks;
mod working;

macro_rules! cases {
    ($site:ident, $(#[$ignore:meta])?, []) => {};
    ($site:ident, $(#[$ignore:meta])?, [$module:ident::{$($case:ident,)*}, $($rest:tt)*]) => {
        cases!(@each $site, $(#[$ignore])?, $module, $($case)*);
        cases!($site, $(#[$ignore])?, [$($rest)*]);
    };
    (@each $site:ident, $(#[$ignore:meta])?, $module:ident,) => {};
    (@each $site:ident, $(#[$ignore:meta])?, $module:ident, $case:ident $($rest:ident)*) => {
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        $(#[$ignore])?
        async fn $case() {
            let site = crate::site::Site::$site();
            backoff_tests::in_time("the case to end", crate::$module::$case(&site)).await;
        }
        cases!(@each $site, $(#[$ignore])?, $module, $($rest)*);
    };
}

macro_rules! suite {
    (
        everywhere: $everywhere:tt
        over_a_network: $network:tt
        // A column of PostgreSQL's cannot hold what these write.
        with_loose_types: $loose:tt
        // These know a reply by its bytes, or need a turn to be one call.
        on_redis: $redis:tt
    ) => {
        mod sqlite {
            cases!(sqlite, , $everywhere);
            cases!(sqlite, , $loose);
        }
        suite!(@server redis, "needs a server: tests/with-servers redis", $everywhere $network $loose $redis);
        suite!(@server cluster, "needs a server: tests/with-servers redis-cluster", $everywhere $network $loose $redis);
        suite!(@server postgres, "needs a server: tests/with-servers postgres", $everywhere $network);
        suite!(@server pgbouncer, "needs a server: tests/with-servers postgres pgbouncer", $everywhere);
    };
    (@server $site:ident, $reason:literal, $($cases:tt)*) => {
        mod $site {
            $(cases!($site, #[ignore = $reason], $cases);)*
        }
    };
}

#[cfg(feature = "metrics")]
mod with_metrics {
    suite! {
        everywhere: [
            metrics::{
                attempts_lateness_and_lost_leases_are_counted,
                the_gauges_follow_the_store_while_every_handler_hangs,
            },
        ]
        over_a_network: []
        with_loose_types: []
        on_redis: []
    }
}

suite! {
    everywhere: [
        pushing::{
            a_job_outlives_its_producer_runs_once_and_leaves_nothing,
            an_id_is_taken_while_its_job_waits_or_runs,
            a_mended_job_takes_the_place_of_its_dead_letter,
            an_id_that_another_key_has_is_an_error,
            a_bulk_push_reports_each_job_in_order,
            of_pushes_that_race_for_an_id_one_wins,
            attempts_made_elsewhere_count_toward_max,
            a_job_never_runs_early,
            a_short_delay_is_not_held_up_by_a_long_one,
            a_hundred_thousand_jobs_due_at_once_each_run_once,
            a_hundred_thousand_jobs_can_be_cancelled,
            queues_in_one_store_keep_apart,
            a_queue_can_be_created_with_no_job,
        },
        errors::{
            errors_are_counted_by_kind_state_and_key,
            a_common_error_is_found_after_thousands_that_differ,
            a_search_for_errors_ends_though_jobs_keep_coming,
        },
        holds::{
            an_open_breaker_shows_its_error_from_behind_a_backlog,
            an_open_breaker_shows_the_error_of_its_last_probe,
            a_key_shows_the_failed_head_of_its_order_and_is_listed,
            keys_are_found_by_any_part_in_any_case,
        },
        working::{
            no_more_jobs_are_claimed_than_the_concurrency,
            workers_share_a_queue_and_run_no_job_twice,
            shutdown_waits_for_running_jobs_and_takes_no_more,
            jobs_that_outlast_the_grace_are_handed_back_at_no_cost,
            dropping_the_run_future_hands_jobs_back,
            dropping_the_runtime_hands_jobs_back,
            a_payload_that_never_decodes_is_dead_with_its_bytes,
            a_decoder_that_panics_is_a_failed_attempt,
            a_panic_in_a_destructor_does_not_stop_the_worker,
            a_panic_is_a_failed_attempt,
            a_timeout_is_a_failed_attempt,
            a_hook_that_panics_costs_no_job,
        },
        leases::{
            the_job_of_a_killed_worker_comes_back_and_costs_no_retry,
            a_handler_that_blocks_its_only_thread_keeps_its_lease,
            a_lost_lease_cancels_its_handler,
            a_lost_lease_settles_nothing,
            a_worker_that_claims_its_own_job_again_runs_it_once_at_a_time,
            a_job_whose_lease_has_run_out_counts_as_waiting,
            jobs_that_lost_two_workers_hold_up_no_others,
            a_job_that_lost_three_workers_runs_alone,
            a_job_that_aborts_its_process_is_dead_and_its_bystanders_are_not,
            while_the_store_is_away_the_settle_is_retried_and_not_the_job,
            a_push_waits_for_the_store_to_come_back,
            until_empty_waits_for_the_jobs_of_other_workers,
        },
        outages::{
            on_a_silent_link_a_handler_is_cancelled_before_its_lease_ends,
            on_a_silent_link_a_shutdown_takes_the_grace_and_two_seconds,
            calls_that_wait_together_each_end_after_fifteen_seconds,
            outages_longer_than_a_lease_are_not_held_against_a_job,
            a_lease_that_ended_in_an_outage_is_no_loss_though_its_worker_stays_away,
        },
        large::{
            a_claim_ends_once_it_holds_a_mebibyte,
        },
        opening::{
            the_queues_of_one_opened_store_keep_apart,
        },
        payloads::{
            a_payload_that_does_not_decode_waits_for_a_worker_that_can,
            a_payload_is_refused_if_it_is_nested_more_deeply_than_a_worker_reads,
            a_handler_gets_the_very_floats_that_were_pushed,
            a_float_that_json_cannot_hold_is_refused_wherever_it_is,
        },
        policies::{
            retries_follow_the_policy_and_hooks_are_told,
            an_error_that_when_refuses_is_dead_at_once,
            a_dead_letter_keeps_the_causes_that_it_is_shown,
            a_hint_lengthens_the_wait,
            a_hint_that_is_too_long_only_puts_the_job_off,
            an_empty_budget_only_puts_jobs_off,
            a_swapped_policy_reaches_a_job_that_is_being_retried,
            a_hold_spends_no_attempts,
            a_deadline_outlives_the_worker_that_began_it,
            a_snooze_spends_no_attempt_and_ends_at_the_deadline,
            events_name_the_message,
        },
        admin::{
            each_call_touches_only_jobs_in_its_own_state,
            a_dead_letter_keeps_the_whole_story,
            pages_give_each_dead_letter_once_even_while_purging,
            a_cursor_stays_valid_after_a_burst_of_letters_is_purged,
            a_page_of_large_letters_ends_early,
            a_damaged_letter_is_listed_and_hides_no_other,
            the_oldest_dead_letters_come_first,
            a_redriven_job_starts_afresh,
        },
        listing::{
            a_list_has_each_job_in_its_own_state,
            pages_give_each_job_once_though_the_last_of_each_has_gone,
            waiting_jobs_come_as_they_fall_due_whatever_their_keys,
            a_filter_takes_the_whole_key_and_part_of_the_last_error,
            a_search_reads_a_thousand_jobs_at_a_time,
        },
        plans::{
            run_now_wakes_a_worker_and_touches_only_waiting_jobs,
            a_spread_is_even_across_batches,
            a_spread_puts_no_job_off_and_has_no_place_for_an_unknown_id,
            new_letters_never_take_the_place_of_those_that_were_counted,
            a_count_changes_nothing_and_later_letters_are_spared,
            a_redrive_ends_though_its_jobs_die_again_at_once,
            a_plan_that_is_dropped_leaves_the_rest_to_the_next,
            a_cancel_takes_only_what_it_counted_and_says_why_it_missed_the_rest,
            a_job_that_matches_only_after_the_count_is_spared,
            a_cancel_spares_the_jobs_that_were_pushed_after_its_count,
            each_change_takes_the_jobs_of_one_key_and_no_other,
            run_now_gives_each_job_one_attempt_though_it_fails_meanwhile,
        },
        stats::{
            running_jobs_make_no_key_seem_long_or_old,
            due_jobs_are_told_from_delayed_ones_and_have_an_age,
            a_store_lists_its_queues,
            a_queue_exists_from_its_first_push_even_once_it_is_empty,
            the_busiest_keys_come_first_and_then_those_that_are_held,
            a_long_key_is_found_among_thirty_thousand,
            an_open_breaker_is_counted_until_it_closes_or_its_key_is_forgotten,
        },
        input::{
            text_that_looks_like_code_stays_text,
            a_job_past_a_limit_is_refused_and_nothing_is_stored,
            a_bad_name_or_option_is_refused,
            a_newer_format_is_refused_untouched_even_by_a_running_worker,
            a_job_in_a_newer_format_stops_the_worker_and_is_kept,
        },
        keys::{
            keys_take_turns_and_jobs_with_no_key_are_one_more,
            a_claim_is_shared_equally_among_the_keys,
            jobs_that_are_due_together_run_in_the_order_of_their_pushes,
            a_key_at_its_limit_holds_up_no_other_and_the_limit_spans_workers,
            jobs_with_no_key_have_no_limit,
            under_load_no_key_passes_its_limit_and_no_job_is_lost,
            a_lost_workers_slots_come_back_with_its_leases,
            a_job_whose_lease_has_ended_has_been_due_since_then,
            a_lease_that_ran_out_unclaimed_is_still_renewed_and_settled,
            suspects_hold_up_neither_their_own_key_nor_another,
            a_keyed_job_that_lost_three_workers_runs_alone,
            a_claim_of_many_keys_ends_once_it_holds_a_mebibyte,
            a_keyed_job_is_never_early_and_is_not_held_up_by_a_later_one,
            a_key_stays_text_and_outlives_a_burial_and_a_redrive,
            a_key_past_its_limits_is_refused,
        },
        pauses::{
            a_paused_key_waits_and_holds_up_no_other,
            a_claim_gets_past_more_paused_keys_than_it_may_visit,
            time_in_a_pause_does_not_count_toward_a_deadline,
        },
        breakers::{
            an_outage_costs_no_job_and_holds_up_no_other_key,
            an_open_breaker_stops_every_worker_and_jobs_with_no_key_share_one,
            the_failures_of_several_workers_add_up_unless_a_success_comes_between,
            neither_one_bad_job_nor_errors_that_are_answers_open_it,
            probes_go_one_at_a_time_to_fresh_jobs_and_spend_no_attempt,
            no_run_of_bad_jobs_hides_the_good_ones,
            fewer_jobs_than_after_wait_out_an_outage,
            a_probe_comes_back_with_its_lease,
            a_probe_that_hangs_cannot_keep_it_open,
            only_a_deadline_gives_up_a_job_whose_breaker_is_open,
            taking_the_breaker_out_of_the_policy_frees_its_jobs,
        },
        order::{
            each_value_runs_in_order_through_retries_whatever_the_keys_and_workers,
            neither_a_delay_nor_run_now_changes_the_order,
            a_dead_letter_holds_up_the_rest_until_it_is_mended_or_purged,
            a_cancel_lets_the_next_go,
            a_letter_that_was_passed_comes_back_ahead_of_those_that_wait,
            a_job_that_has_lost_its_lease_runs_again_before_the_next,
            a_value_stays_text_and_has_limits,
        },
        throttles::{
            a_written_rate_spans_workers,
            a_written_concurrency_spans_workers_even_with_no_key,
            a_hint_pauses_its_key_for_every_worker_and_no_other_key,
            workers_learn_a_limit_together,
            a_looser_rate_that_is_swapped_in_frees_the_jobs_that_wait,
        },
        history::{
            a_record_follows_its_job_through_each_state,
            the_last_five_failures_are_kept_through_a_redrive,
            a_kept_job_is_visible_and_a_duplicate_but_is_nothing_else,
            a_kept_job_goes_when_its_time_is_up,
        },
    ]
    over_a_network: [
        network::{
            a_push_whose_reply_is_lost_is_one_job_and_no_duplicate,
            a_push_sent_again_after_its_job_was_done_adds_nothing,
            a_cancel_whose_reply_is_lost_still_counts_its_jobs,
            a_claim_whose_reply_is_lost_costs_no_lease,
            a_burial_whose_reply_is_lost_is_reported_once,
            a_settle_whose_reply_is_lost_is_not_logged_as_a_lost_lease,
            a_worker_that_is_cut_off_past_its_lease_cancels_its_handlers,
            a_store_that_is_down_at_the_end_of_the_grace_is_an_error,
        },
        outages::{
            an_outage_costs_a_job_nothing_when_another_worker_is_back_first,
        },
        opening::{
            open_within_waits_for_a_store_that_is_away,
            open_within_gives_up_on_a_silent_link_at_its_time,
        },
    ]
    with_loose_types: [
        input::{
            a_damaged_count_of_lost_leases_holds_up_no_job,
            a_damaged_due_time_holds_up_no_other_job,
            a_damaged_id_is_reported_and_holds_up_no_other_job,
            a_dead_letter_that_no_cursor_can_pass_is_reported,
        },
        listing::{
            a_damaged_job_hides_no_other_from_a_list,
        },
    ]
    on_redis: [
        plans::{
            a_plan_that_is_stopped_learns_of_its_last_batch,
        },
        network::{
            a_claim_that_arrives_after_a_later_one_takes_nothing,
            no_time_of_a_client_reaches_the_store,
        },
        outages::{
            a_turn_whose_reply_never_comes_holds_up_no_renewal,
        },
        large::{
            over_a_slow_link_large_jobs_each_run_once,
            over_a_slow_link_a_backlog_of_burials_holds_up_no_renewal,
            a_turn_that_takes_long_to_send_is_waited_for,
        },
    ]
}
