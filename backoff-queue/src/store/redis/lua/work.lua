-- A worker's turn: it settles the jobs that have ended (settle.lua), and claims more (claim.lua).
--
-- A claim writes the turn's token to `leases`, and gives the job the lease's end as its score.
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
-- ARGV: this turn's number, the last that was answered, the token and the length of a lease;
-- whether the worker needs format 2; the thirteen numbers of `quota`; how many writes to breakers there
-- are, and those; then the settlements. Those in a row that differ only in their ids are sent as one
-- run: the token, the action, the note, how many there are, and the ids.
-- Returns the fields of `Reply` in turn.rs.
local number, answered, token = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3]
if is_format_1 and ARGV[5] == '1' then return needs_upgrade() end
local quota = {
  jobs = tonumber(ARGV[6]), suspects = tonumber(ARGV[7]), idle = ARGV[8] == '1',
  per_key = tonumber(ARGV[9]), bytes = tonumber(ARGV[10]), counts_losses = ARGV[11] == '1',
  suspect_at = tonumber(ARGV[12]), isolated_at = tonumber(ARGV[13]), condemned_at = tonumber(ARGV[14]),
  probe_choice = tonumber(ARGV[15]), probe_reach = tonumber(ARGV[16]),
  first_round = tonumber(ARGV[17]), tells_lateness = ARGV[18] == '1',
  looked_past = 0,
}
local writes = tonumber(ARGV[19])

local ids, orders, settlements, run = {}, {}, 0, 20 + 5 * writes
while ARGV[run] do
  local order, length = new_order(unpack(ARGV, run, run + 2)), tonumber(ARGV[run + 3])
  for n = 1, length do ids[settlements + n], orders[settlements + n] = ARGV[run + 3 + n], order end
  settlements, run = settlements + length, run + 4 + length
end

local last, last_token, unheard, repeated, stale = read_receipt()
if number <= last then return redis.error_reply('BACKOFF_LATE a later turn has already run') end

-- Before the settlements, which delete the breaker of a key that they leave with no jobs.
local conflicts = writes > 0 and not is_format_1 and write_breakers(20, writes) or {}
-- A plain queue uses nothing of format 2 that a turn must look at.
local plain = is_format_1 or call('EXISTS', keyed, running, turns, breakers, paused, done) == 0

if last > answered then
  local hand_backs, hand_back = {}, new_order(last_token, 'h', '')
  for n = 1, #unheard do hand_backs[n] = hand_back end
  settle(unheard, hand_backs, plain)
  ids, orders = { unpack(ids, repeated + 1) }, { unpack(orders, repeated + 1) }
else
  repeated, stale = 0, {}
end
for _, index in ipairs(settle(ids, orders, plain)) do append(stale, repeated + index) end

if not plain then
  local expired = call('ZRANGE', done, '-inf', now, 'BYSCORE', 'LIMIT', 0, MOST)
  each('ZREM', done, expired)
  forget(expired)
end

local is_paused = not plain and call('SISMEMBER', paused, '') == 1
local haul = {
  token = padded[token], lease_end = tostring(now + ARGV[4]),
  ids = {}, payloads = {}, keys = {}, lost = {}, probes = {}, lost_leases = 0, lateness = {},
}
local blocked = quota.jobs > 0 and not is_paused and claim(quota, haul, plain)
-- An idle turn leaves no receipt, unless one that went unanswered may still come and must find itself late.
if #haul.ids > 0 or settlements > 0 or number > answered + 1 then
  write_receipt(number, token, haul.ids, settlements, stale)
end

-- The latest time that an integer can carry. A damaged one past it would come out as long ago.
local NEVER = 2 ^ 53
local first = next_unkeyed(plain)
if not plain and call('EXISTS', live, keyed, running) > 0 then
  local turn = (first_score(turns) or math.huge) / 1000
  first = is_paused and NEVER or math.min(first or NEVER, turn, first_score(running) or NEVER)
end
return {
  now, first and math.min(first, NEVER) or false, blocked and 1 or 0, is_format_1 and 1 or 0,
  stale, conflicts, haul.lost, haul.probes, haul.lost_leases, haul.lateness,
  cmsgpack.pack(haul.ids, haul.payloads, rarely('HMGET', states, haul.ids), haul.keys),
}
