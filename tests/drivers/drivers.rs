//! Run these through `tests/with-servers postgres`. `tests/postgres` has tokio-postgres and psql.

use backoff_queue::{NewJob, PUSH_SQL, Queue};

async fn open(name: &str) -> (String, Queue<String>) {
    let url = std::env::var("POSTGRES_URL").expect("POSTGRES_URL");
    let queue = Queue::open(&url, name).await.unwrap();
    (url, queue)
}

fn encode(queue: &Queue<String>, id: &str) -> String {
    queue.encode([NewJob::new("it's \0 \\ é".to_owned()).id(id)]).unwrap()
}

async fn has_only_the_committed(queue: &Queue<String>) {
    assert_eq!(
        queue.job("committed").await.unwrap().unwrap().payload(),
        r#""it's \u0000 \\ é""#.as_bytes()
    );
    assert_eq!(queue.cancel(["committed", "rolled back"]).await.unwrap(), 1);
}

#[tokio::test]
async fn sqlx() {
    let (url, queue) = open("sqlx").await;
    let pool = sqlx::PgPool::connect(&url).await.unwrap();
    for id in ["committed", "rolled back"] {
        let mut transaction = pool.begin().await.unwrap();
        sqlx::query(PUSH_SQL).bind(encode(&queue, id)).execute(&mut *transaction).await.unwrap();
        if id == "committed" { transaction.commit().await } else { transaction.rollback().await }
            .unwrap();
    }
    has_only_the_committed(&queue).await;
}

#[tokio::test]
async fn diesel() {
    use diesel::result::Error::RollbackTransaction;
    use diesel::{Connection, PgConnection, RunQueryDsl, sql_query, sql_types::Text};

    let (url, queue) = open("diesel").await;
    let mut connection = PgConnection::establish(&url).unwrap();
    for (id, end) in [("committed", Ok(())), ("rolled back", Err(RollbackTransaction))] {
        let _ = connection.build_transaction().serializable().run(|connection| {
            sql_query(PUSH_SQL).bind::<Text, _>(encode(&queue, id)).execute(connection).unwrap();
            end
        });
    }
    has_only_the_committed(&queue).await;
}
