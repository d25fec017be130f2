-- A worker's turn: it settles the jobs that have ended (settle.lua), and claims more (claim.lua).
--
-- A claim writes the turn's token to `leases`, and moves the job in `live` to the end of the lease.
-- Only that token settles the job. If the lease ends first, the next claim finds the old token
-- still there, and counts a loss.
--
-- A worker has one turn on its way at a time, and numbers them. When a reply does not come, it
-- cannot know whether the turn ran. It sends a new one, which begins with the same settlements and
-- names the last turn that was answered. The receipt tells this script what the worker missed:
--
--   the receipt is of          so this turn
--   a later turn               was held up on its way, and must do nothing
--   a turn not answered        hands back that turn's claims, and repeats its answers to the
--                              settlements that the two share
--   an answered turn, or none  is all new
--
-- ARGV: this turn's number, the last that was answered, the token and the length of a lease; the
-- eight numbers of `quota`; then the settlements. Those in a row that differ only in their ids are
-- sent as one run: the token, the action, how many there are, and the ids.
-- Returns the time, when a job is next visible, whether the claim was blocked, the indexes of stale
-- settlements, and the ids, payloads, states and losses of the jobs claimed.
local number, answered, token = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3]
local lease_end = tostring(now + ARGV[4])
local quota = {
  jobs = tonumber(ARGV[5]), suspects = tonumber(ARGV[6]), idle = ARGV[7] == '1',
  bytes = tonumber(ARGV[8]), counts_losses = ARGV[9] == '1',
  suspect_at = tonumber(ARGV[10]), isolated_at = tonumber(ARGV[11]), condemned_at = tonumber(ARGV[12]),
}

local ids, orders, settlements, run = {}, {}, 0, 13
while ARGV[run] do
  local order, length = { token = padded[ARGV[run]], action = ARGV[run + 1] }, tonumber(ARGV[run + 2])
  for n = 1, length do ids[settlements + n], orders[settlements + n] = ARGV[run + 2 + n], order end
  settlements, run = settlements + length, run + 3 + length
end

local last, last_token, unheard, repeated, stale = read_receipt()
if number <= last then
  return redis.error_reply('BACKOFF_LATE a later turn has already run')
elseif last > answered then
  local hand_backs = {}
  for n = 1, #unheard do hand_backs[n] = { token = padded[last_token], action = 'h' } end
  settle(unheard, hand_backs)
  ids, orders = { unpack(ids, repeated + 1) }, { unpack(orders, repeated + 1) }
else
  repeated, stale = 0, {}
end
for _, index in ipairs(settle(ids, orders)) do append(stale, repeated + index) end

local claimed, payloads, lost, blocked = claim(quota, padded[token], lease_end)
-- An idle turn writes nothing, unless one that went unanswered may still come and must find itself late.
if #claimed > 0 or settlements > 0 or number > answered + 1 then
  write_receipt(number, token, claimed, settlements, stale)
end

-- A damaged time that is too large for an integer would come out as long past.
local first = first_visible()
return {
  now, first and math.min(first, 2 ^ 53) or false, blocked and 1 or 0, stale,
  claimed, payloads, rarely('HMGET', states, claimed), lost,
}
