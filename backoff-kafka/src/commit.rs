//! Committing partitions, and never to a later topic of the same name.
//!
//! rdkafka gives no topic's id, and librdkafka keeps its position when that id changes. But the
//! brokers delete a topic's commits with it, so a commit that has vanished shows a deletion.

use std::time::Duration;

use backoff_core::__private::consumers::warn;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaResult, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};

use crate::partition::Partition;

/// Commits whatever has changed, and waits for the broker's answer. A partition whose topic has been
/// deleted is abandoned instead. `timeout` bounds the check of that.
pub(crate) fn commit(
    client: &BaseConsumer<impl ConsumerContext>,
    partitions: &[&Partition],
    timeout: Duration,
) -> KafkaResult<()> {
    abandon_deleted(client, partitions, timeout)?;
    let (mut list, mut sent) = (TopicPartitionList::new(), Vec::new());
    for partition in partitions {
        let Some(checkpoint) = partition.lock().ledger.uncommitted() else { continue };
        let mut entry = list.add_partition(&partition.topic, partition.number);
        entry.set_offset(Offset::Offset(checkpoint.offset))?;
        checkpoint.metadata().into_iter().for_each(|metadata| entry.set_metadata(metadata));
        sent.push((partition, checkpoint));
    }
    if !sent.is_empty() {
        let doubt = |_: &_| sent.iter().for_each(|(partition, _)| partition.lock().ledger.doubt());
        client.commit(&list, CommitMode::Sync).inspect_err(doubt)?;
    }
    sent.into_iter().for_each(|(partition, checkpoint)| partition.confirm(checkpoint));
    Ok(())
}

fn abandon_deleted(
    client: &BaseConsumer<impl ConsumerContext>,
    partitions: &[&Partition],
    timeout: Duration,
) -> KafkaResult<()> {
    let committed: Vec<_> = partitions.iter().filter(|it| it.lock().ledger.has_commit()).collect();
    if committed.is_empty() {
        return Ok(());
    }
    let mut list = TopicPartitionList::new();
    for partition in &committed {
        list.add_partition(&partition.topic, partition.number);
    }
    // librdkafka fills the list in, so its order is kept.
    let list = client.committed_offsets(list, timeout)?;
    for (partition, entry) in committed.into_iter().zip(list.elements()) {
        if has_vanished(entry.error().map(|()| entry.offset()))? {
            warn(&format_args!(
                "the commit of {}/{} is gone, so its topic was deleted; a new topic of that name is read from its start",
                partition.topic, partition.number
            ));
            partition.abandon();
        }
    }
    Ok(())
}

/// Reads the broker's answer about a commit that it is known to have held.
pub(crate) fn has_vanished(answer: KafkaResult<Offset>) -> KafkaResult<bool> {
    match answer {
        Ok(offset) => Ok(offset == Offset::Invalid),
        Err(error) => match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::UnknownTopicOrPartition) => Ok(true),
            _ => Err(error),
        },
    }
}
