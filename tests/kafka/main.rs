//! One suite of behaviours, for librdkafka's mock cluster and for Apache Kafka.

mod broker;
mod clients;
mod cluster;
mod crashes;
mod dead_letters;
mod hand_off;
mod harness;
mod outages;
mod policies;
mod rebalances;
mod records;
mod recreated;
mod redrive;
mod settings;
mod shutdown;
mod site;
mod sizes;
mod statistics;
mod stored;
mod throttles;
mod waiting;
mod wire;

macro_rules! cases {
    ($site:ident, #[$attribute:meta], [$($module:ident::$case:ident,)*]) => {$(
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        #[$attribute]
        async fn $case() {
            crate::$module::$case(&mut crate::site::Site::$site().await).await;
        }
    )*};
}

macro_rules! suite {
    (
        everywhere: $all:tt in_both_protocols: $groups:tt with_outages: $outages:tt
        mock_only: $mock:tt broker_in_both_protocols: $real_groups:tt broker_only: $broker:tt with_tls: $tls:tt on_three_nodes: $three:tt
    ) => {
        mod mock {
            cases!(mock, #[cfg(test)], $all);
            cases!(mock, #[cfg(test)], $groups);
            cases!(mock, #[cfg(test)], $outages);
            cases!(mock, #[cfg(test)], $mock);
        }
        mod apache {
            cases!(shared, #[ignore = "needs a server: tests/with-servers kafka"], $all);
            cases!(own, #[ignore = "needs a server: tests/with-servers kafka"], $outages);
            cases!(shared, #[ignore = "needs a server: tests/with-servers kafka"], $broker);
            cases!(shared, #[ignore = "needs a server: tests/with-servers kafka"], $groups);
            cases!(shared, #[ignore = "needs a server: tests/with-servers kafka"], $real_groups);
            #[cfg(feature = "tls")]
            cases!(shared, #[ignore = "needs a server: tests/with-servers kafka"], $tls);
        }
        mod new_protocol {
            cases!(shared_with_the_new_protocol, #[ignore = "needs a server: tests/with-servers kafka"], $groups);
            cases!(shared_with_the_new_protocol, #[ignore = "needs a server: tests/with-servers kafka"], $real_groups);
        }
        mod three_nodes {
            cases!(three_nodes, #[ignore = "needs a server: tests/with-servers kafka"], $three);
        }
    };
}

suite! {
    everywhere: [
        waiting::short_waits_keep_the_order_and_are_never_early,
        waiting::a_pause_skips_nothing_and_repeats_nothing,
        waiting::one_partition_stops_fetching_and_committing_while_others_flow,
        waiting::short_waits_that_add_up_and_slow_handlers_stop_fetching_too,
        waiting::neither_a_wait_nor_a_handler_is_bound_by_max_poll_interval,
        waiting::no_more_handlers_run_than_the_concurrency,
        rebalances::an_eager_rebalance_in_a_pause_stalls_and_skips_nothing,
        rebalances::a_cooperative_rebalance_in_a_pause_stalls_and_skips_nothing,
        rebalances::a_rebalance_by_the_broker_in_a_pause_stalls_and_skips_nothing,
        rebalances::newer_commit_metadata_is_refused_untouched,
        rebalances::foreign_or_malformed_commit_metadata_is_ignored,
        dead_letters::a_letter_keeps_the_record_and_has_springs_headers_once,
        dead_letters::a_tombstone_stays_null_and_an_empty_record_empty,
        dead_letters::nothing_is_committed_or_told_until_the_letter_is_confirmed,
        dead_letters::a_letter_that_is_refused_for_good_stops_the_consumer,
        dead_letters::with_nowhere_for_a_letter_it_stops_unless_told_to_drop_it,
        dead_letters::a_pattern_that_matches_the_dead_letter_topic_is_refused,
        policies::a_panic_and_a_timeout_are_failed_attempts,
        policies::when_refuses_an_error_and_a_hint_lengthens_a_wait,
        policies::a_snooze_spends_no_attempt,
        policies::a_hold_spends_no_attempts_and_a_swap_reaches_the_record,
        shutdown::shutdown_waits_for_handlers_and_takes_no_more,
        shutdown::a_record_that_outlasts_the_grace_is_handed_back_at_no_cost,
        shutdown::dropping_the_future_cancels_handlers_and_commits,
        settings::a_session_timeout_that_the_broker_refuses_is_an_error,
        records::a_header_name_that_is_not_utf8_reaches_the_dead_letter,
        records::a_batch_that_cannot_be_decompressed_is_not_skipped,
        outages::one_bad_record_among_good_ones_is_a_dead_letter_on_time,
        outages::bad_records_at_the_front_of_every_partition_are_no_outage,
        outages::fewer_partitions_than_after_wait_out_an_outage,
        throttles::all_partitions_together_keep_to_a_written_rate,
        clients::a_context_hears_from_both_clients,
        hand_off::a_failed_record_goes_on_in_the_queue_with_its_count_id_and_key,
        hand_off::a_records_deadline_goes_on_in_the_queue,
        hand_off::a_failed_probe_stays_in_its_partition,
        hand_off::a_record_whose_id_is_dead_in_the_queue_is_queued_under_another,
        hand_off::a_record_that_the_queue_refuses_waits_in_its_partition,
    ]
    in_both_protocols: [
        rebalances::the_count_and_the_rest_of_the_wait_survive_a_restart,
        rebalances::members_that_come_and_go_while_records_flow_skip_nothing,
        rebalances::a_revoke_waits_for_no_other_partition_and_frees_the_prefetch,
        rebalances::a_flood_of_client_events_does_not_hold_up_a_rebalance,
        rebalances::a_process_killed_in_a_handler_skips_nothing,
        outages::an_outage_of_ten_policies_costs_no_record_and_no_place_in_the_group,
        outages::an_open_breaker_holds_up_neither_a_rebalance_nor_shutdown,
        throttles::a_pause_stops_every_partition_and_costs_no_place_in_the_group,
        throttles::a_line_holds_up_neither_a_rebalance_nor_shutdown,
    ]
    with_outages: [
        shutdown::shutdown_with_the_broker_down_is_bounded_and_ends_all_work,
        shutdown::a_broker_restart_skips_nothing,
    ]
    mock_only: [
        shutdown::the_last_commit_outlasts_a_passing_refusal,
        settings::settings_that_would_lose_records_are_refused_by_name,
        settings::a_topic_that_may_not_be_read_is_denied,
    ]
    broker_in_both_protocols: [
        recreated::a_topic_recreated_under_retries_is_read_from_its_start,
        recreated::a_topic_recreated_under_a_long_wait_is_read_from_its_start,
        recreated::a_topic_recreated_under_an_idle_consumer_is_read_from_its_start,
        recreated::the_last_commit_does_not_reach_a_recreated_topic,
    ]
    broker_only: [
        crashes::a_record_that_kills_its_process_is_a_dead_letter_and_its_neighbour_is_not,
        crashes::an_accused_record_runs_alone_and_is_cleared_if_it_returns,
        crashes::the_accused_records_of_two_consumers_take_turns,
        crashes::a_stop_in_good_order_is_no_death,
        stored::the_commit_metadata_of_each_release_is_resumed,
        stored::the_letters_of_each_release_are_listed_and_redriven,
        stored::a_letter_of_springs_retry_topics_goes_back_to_its_main_topic,
        redrive::a_redrive_is_for_the_group_that_gave_up_and_keeps_the_id,
        redrive::a_redrives_header_means_nothing_on_another_topic_or_record,
        redrive::batches_that_are_too_large_cost_no_letter_and_no_order,
        recreated::a_deleted_topic_does_not_hold_up_the_others,
        recreated::a_redrive_commits_nothing_to_a_recreated_dead_letter_topic,
        hand_off::a_record_of_a_recreated_topic_is_queued_beside_the_old_one,
        dead_letters::a_dead_letter_topic_that_never_appears_stops_the_consumer,
        settings::a_static_member_that_is_fenced_stops,
        settings::sasl_serves_both_clients_and_a_wrong_password_is_denied,
        records::the_gaps_of_a_compacted_topic_are_crossed,
        records::transaction_markers_and_aborted_records_are_crossed_and_leave_no_lag,
        rebalances::from_the_end_a_process_killed_in_its_first_record_skips_nothing,
        rebalances::from_the_end_what_arrives_while_an_idle_consumer_is_away_is_handled,
        sizes::a_record_that_fits_only_when_compressed_is_buried_and_redriven,
        sizes::a_record_that_is_larger_than_any_request_is_buried,
        sizes::a_record_that_fills_its_topic_is_buried_without_our_headers,
        sizes::the_letters_of_many_partitions_are_not_batched_past_the_limit,
        redrive::a_listing_commits_nothing_and_a_redrive_goes_on_from_the_last,
        redrive::a_listing_passes_over_no_letter_when_it_is_interrupted,
        redrive::a_redrive_renews_the_commit_of_a_partition_with_nothing_to_send,
        redrive::no_letter_overtakes_one_that_is_compressed_or_refused,
        redrive::no_letter_overtakes_a_first_batch_that_is_refused,
        redrive::a_redrive_stops_at_the_end_that_it_saw,
        redrive::a_letter_with_nowhere_to_go_stops_a_redrive_and_stays,
    ]
    with_tls: [
        clients::tls_serves_every_client_and_a_stranger_is_not_trusted,
        clients::oauthbearer_tokens_come_from_the_context_and_are_refreshed,
    ]
    on_three_nodes: [
        cluster::leaders_that_are_killed_under_load_cost_no_record_and_no_order,
    ]
}
