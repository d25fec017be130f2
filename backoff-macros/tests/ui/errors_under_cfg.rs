use backoff_macros::retry;

type Reply = std::pin::Pin<Box<dyn Future<Output = Result<(), ()>>>>;

fn made_elsewhere() -> Reply {
    Box::pin(async { Ok(()) })
}

#[retry]
fn tail() -> Reply {
    #[cfg(true)]
    {
        made_elsewhere()
    }
    #[cfg(false)]
    {
        Box::pin(async { Ok(()) })
    }
}

#[retry]
fn early_return(cached: bool) -> Reply {
    #[cfg(false)]
    return made_elsewhere();
    #[cfg(true)]
    if cached {
        return made_elsewhere();
    }
    Box::pin(async { Ok(()) })
}

#[retry]
fn argument(#[cfg(false)] mut absent: u32, #[cfg(true)] mut present: u32) -> Result<u32, ()> {
    present += 1;
    Ok(present)
}

fn main() {}
