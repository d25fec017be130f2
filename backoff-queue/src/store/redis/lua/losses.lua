-- A damaged count is held to what a reply can carry.
local function read_losses(text)
  return text and floor(min(max(0, tonumber(text) or 0), 1000)) or 0
end

-- Takes one off a job's count of lost leases.
local function forgive(id)
  local count = read_losses(call('HGET', losses, id))
  if count > 1 then call('HSET', losses, id, count - 1) else call('HDEL', losses, id) end
end

