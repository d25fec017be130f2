-- Returns the numbers of live, running and dead jobs.
return { redis.call('ZCARD', live), redis.call('HLEN', leases), redis.call('ZCARD', dead) }
