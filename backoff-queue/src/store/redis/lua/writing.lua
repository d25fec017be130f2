-- Heads the scripts that write. Their first arguments are the client's name, the call's number, and for
-- how many microseconds the call may be sent again.
local client, number = ARGV[1], tonumber(ARGV[2])

-- A command that was refused half-way would leave a job half stored.
for _, command in ipairs({
  'EXISTS', 'SET', 'HGET', 'HMGET', 'HSET', 'HDEL', 'SADD', 'SREM', 'SPOP',
  'ZADD', 'ZRANGE', 'ZMSCORE', 'ZCOUNT', 'ZLEXCOUNT', 'ZREM', 'ZREMRANGEBYRANK',
}) do
  if not redis.acl_check_cmd(command, jobs, jobs, jobs) then
    return redis.error_reply('NOPERM the user may not run ' .. command .. ', so nothing was changed')
  end
end

local function read_receipt()
  local text = call('HGET', receipts, client)
  if text then return cmsgpack.unpack(text) end
  return 0
end

-- Redis may evict a key that expires, so each new client deletes some receipts that have ended.
local function write_receipt(...)
  if call('HSET', receipts, client, cmsgpack.pack(number, ...)) == 1 then
    local ended = call('ZRANGE', receipt_ends, '-inf', digits(now), 'BYSCORE', 'LIMIT', '0', '100')
    for n = #ended, 1, -1 do
      if ended[n] == client then table.remove(ended, n) end
    end
    each('HDEL', receipts, ended)
    each('ZREM', receipt_ends, ended)
  end
  call('ZADD', receipt_ends, digits(now + ARGV[3]), client)
end

-- A call that timed out may have run. Sent again under its number, it gets the first answer.
local function once(work)
  local last, answer = read_receipt()
  if number > last then
    answer = work()
    write_receipt(answer)
  end
  return answer
end

-- Tells workers to look for jobs. The message is a hint, which an ACL may forbid.
local function wake()
  redis.pcall('PUBLISH', live, '')
end

