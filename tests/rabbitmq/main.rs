//! The RabbitMQ consumer on a real broker.
//!
//! ```text
//! tests/with-servers rabbitmq -- cargo test -p backoff-tests --test rabbitmq -- --ignored
//! ```
//!
//! With `rabbitmq-4` in place of `rabbitmq`, the same cases run on RabbitMQ 4.

/// Makes a test of each `async fn`. They need a broker, so a plain `cargo test` skips them.
macro_rules! cases {
    ($module:ident: $($name:ident,)*) => {$(
        #[tokio::test]
        #[ignore = "needs a broker: run it through tests/with-servers rabbitmq"]
        async fn $name() {
            // Longer than any one wait inside it, which can say better what did not happen.
            let limit = 3 * backoff_tests::PATIENCE;
            tokio::time::timeout(limit, $module::$name()).await.expect("the test hung");
        }
    )*};
}

mod cluster;
mod crashes;
mod dead_letters;
mod faults;
mod harness;
mod headers;
mod lifecycle;
mod limits;
mod node;
mod outages;
mod permissions;
mod redrive;
mod stored;
mod temporary;
mod throttles;
#[cfg(feature = "tls")]
mod tls;
mod users;
mod waits;

cases! { waits:
    a_failed_message_waits_in_the_broker_and_is_never_early,
    jitter_uses_few_queues_and_no_message_is_early,
    a_snooze_spends_no_attempt,
    a_high_priority_overtakes_no_wait_and_is_kept,
    a_short_wait_is_not_stuck_behind_a_long_one,
    a_message_leaves_its_tier_at_its_own_expiration,
    a_wait_of_zero_goes_through_the_broker,
    a_wait_past_the_longest_tier_is_served_in_parts,
    other_subscribers_never_see_a_retry,
    long_and_reserved_names_get_delay_queues_of_their_own,
    a_swap_and_a_hold_reach_a_message_that_is_being_retried,
}

cases! { headers:
    properties_are_intact_on_a_retry_and_after_a_dead_letter_is_moved_back,
    a_consumer_of_dead_letters_sees_where_each_came_from_on_every_attempt,
    a_message_with_no_id_keeps_the_one_it_is_given,
    a_past_death_in_the_source_queue_is_no_cycle,
    garbage_in_our_headers_loses_nothing,
    a_newer_format_is_refused_untouched,
    headers_that_leave_no_room_for_ours_stop_the_consumer,
}

cases! { users:
    a_user_id_lasts_through_retries_and_a_redrive_and_a_mere_claim_is_never_one,
    a_connection_that_cannot_vouch_still_retries_and_redrives,
}

cases! { dead_letters:
    a_refusal_a_panic_and_a_timeout_are_recorded,
    with_nowhere_to_put_a_dead_letter_the_message_stays,
    dropping_dead_letters_is_opt_in,
    a_full_dead_letter_queue_is_waited_for,
}

cases! { lifecycle:
    shutdown_waits_for_running_handlers_and_takes_no_more,
    a_handler_past_its_grace_or_dropped_costs_no_attempt,
    a_consumer_that_is_dropped_as_it_subscribes_holds_nothing,
    bad_input_is_refused,
    a_user_who_may_not_declare_loses_nothing,
    no_password_is_shown,
    a_strangers_queue_is_not_used_for_waiting,
}

cases! { faults:
    sigkill_between_publish_and_ack_loses_nothing,
    a_broker_restart_loses_nothing,
    a_deleted_delay_queue_is_declared_again_among_other_publishes,
    a_deleted_source_queue_is_waited_for,
    a_lost_connection_cancels_its_handlers,
    a_silent_broker_does_not_hold_up_shutdown,
}

cases! { limits:
    an_unreadable_message_costs_no_healthy_one_its_life_even_under_restarts,
    headers_past_frame_max_are_unreadable_too,
    a_limit_of_connections_is_waited_out,
    a_limit_of_channels_costs_one_delivery_at_most,
    a_limit_of_queues_is_waited_out,
    a_stream_is_refused,
}

cases! { outages:
    an_outage_of_ten_policies_costs_no_message_and_no_delivery,
    one_bad_message_among_good_ones_is_a_dead_letter_on_time,
    the_probe_is_a_message_that_has_not_failed,
    a_message_that_was_passed_over_has_not_failed,
    a_run_of_bad_messages_does_not_hide_the_good_ones,
    bad_messages_of_a_higher_priority_are_not_every_probe,
    the_breaker_stays_open_across_connections_and_shutdown_holds_nothing,
}

cases! { throttles:
    its_handlers_keep_to_a_written_rate,
    messages_wait_for_slow_turns_in_the_broker,
    a_long_pause_spends_no_attempt_and_the_flow_then_resumes,
}

cases! { redrive:
    a_listing_consumes_nothing_and_a_redrive_reaches_one_queue,
    no_number_of_listings_wears_a_letter_out,
    a_user_who_may_not_write_is_stopped_before_the_default_limit,
    a_redrive_that_is_cut_short_loses_nothing,
    a_redrive_that_cannot_remove_its_last_letter_says_so,
    a_redrive_takes_only_what_was_there,
    a_letter_of_the_brokers_own_starts_afresh,
    a_letter_with_nowhere_to_go_stops_a_redrive_and_stays,
    a_letter_from_a_retry_loop_returns_to_the_queue_that_rejected_it,
    a_letter_that_only_expired_returns_only_to_a_queue_with_a_consumer,
    a_letter_of_ours_that_expired_into_an_archive_returns_to_its_source,
    a_long_redrive_keeps_order_and_touches_no_letter_past_its_limit,
    a_long_redrive_that_is_cut_short_loses_nothing,
    a_queue_that_fills_or_goes_during_a_redrive_costs_no_letter,
    a_redrive_does_not_delete_an_auto_delete_queue,
}

cases! { crashes:
    a_message_that_kills_its_consumer_is_a_dead_letter_and_its_neighbours_are_not,
    with_dead_letters_dropped_the_queues_own_exchange_gets_the_killer,
    no_message_reaches_a_small_limit_though_each_kills_its_consumer_at_once,
    shutdowns_and_stops_never_use_up_a_messages_deliveries,
    restarts_at_a_newer_format_never_use_up_its_deliveries,
}

cases! { temporary:
    an_outage_does_not_let_the_broker_delete_the_queue,
    a_pause_does_not_let_the_broker_delete_the_queue,
    delay_queues_end_after_a_temporary_source_and_not_before,
    a_queue_that_the_broker_named_has_delay_queues_that_end_an_hour_after_it,
}

cases! { permissions:
    a_user_who_may_not_count_a_queue_can_probe_list_and_redrive,
}

cases! { stored:
    what_earlier_releases_stored_is_read,
}

#[cfg(feature = "tls")]
cases! { tls:
    a_certificate_logs_in_and_a_stranger_is_not_trusted,
}

cases! { cluster:
    three_nodes_lose_no_message_when_leaders_are_killed_under_load,
}
