"""Edits the lines of a log, one page at a time, while its owner appends to it between the pages.

Redis cannot edit a stream entry, and it keeps the bytes of a deleted one. So the log is searched for an entry
to edit, then copied with the same entry ids, and the copy replaces it atomically. A hash holds the progress,
and allows one rewrite at a time: another's copy would restore the lines that this one removes.
"""

from collections.abc import Callable

from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.keys import StreamKeys
from stream_learner.state.store import Log

PAGE_BYTES, PAGE_ENTRIES = 500_000, 2000
TTL_SECONDS = 600  # of an abandoned rewrite

# Returns false while another rewrite runs. The HDEL makes Redis accept the writes at `maxmemory`.
_READ_SCRIPT = f"""
local log, progress, copy = unpack(KEYS)
local owner, first_mode = unpack(ARGV)
redis.call('HDEL', progress, '')
if redis.call('HSETNX', progress, 'owner', owner) == 1 then
    local last = redis.call('XREVRANGE', log, '+', '-', 'COUNT', 1)[1]
    redis.call('UNLINK', copy)
    redis.call('HSET', progress, 'position', '0-0', 'mode', first_mode, 'end', last and last[1] or '0-1')
end
local stored_owner, position, mode, end_id =
    unpack(redis.call('HMGET', progress, 'owner', 'position', 'mode', 'end'))
if stored_owner ~= owner then return false end
redis.call('EXPIRE', progress, {TTL_SECONDS})
local page, last_id, bytes = {{}}, position, 0
while bytes < {PAGE_BYTES} and #page < 2 * {PAGE_ENTRIES} do
    local entries = redis.call('XRANGE', log, '(' .. last_id, mode == 'copy' and '+' or end_id, 'COUNT', 4)
    if #entries == 0 then break end
    for _, entry in ipairs(entries) do
        last_id, bytes = entry[1], bytes + #entry[2][2]
        page[#page + 1] = last_id
        page[#page + 1] = entry[2][2]
    end
end
return {{position, mode, page}}
"""
# Returns 1 when the rewrite is complete. ARGV ends with the id and the new data of each entry of the page.
_WRITE_SCRIPT = f"""
local log, progress, copy = unpack(KEYS)
local owner, old_position, old_mode, position, mode = unpack(ARGV, 1, 5)
local stored = redis.call('HMGET', progress, 'owner', 'position', 'mode')
if stored[1] ~= owner or stored[2] ~= old_position or stored[3] ~= old_mode then return 0 end
redis.call('HDEL', progress, '')
redis.call('HSET', progress, 'position', position, 'mode', mode)
for index = 6, #ARGV, 2 do
    redis.call('XADD', copy, ARGV[index], 'data', ARGV[index + 1])
    if ARGV[index + 1] == '' then redis.call('XDEL', copy, ARGV[index]) end
end
redis.call('EXPIRE', copy, 2 * {TTL_SECONDS})
if mode == 'search' and position ~= old_position then return 0 end
if mode == 'copy' and redis.call('XRANGE', log, '(' .. position, '+', 'COUNT', 1)[1] then return 0 end
if redis.call('EXISTS', copy, log) == 2 then
    for _, reply in ipairs(redis.call('XINFO', 'GROUPS', log)) do
        local group = {{}}
        for index = 1, #reply, 2 do group[reply[index]] = reply[index + 1] end
        redis.call('XGROUP', 'CREATE', copy, group.name, group['last-delivered-id'])
        for _, item in ipairs(redis.call('XPENDING', log, group.name, '-', '+', group.pending + 1)) do
            redis.call('XCLAIM', copy, group.name, item[2], 0, item[1], 'IDLE', item[3], 'FORCE', 'JUSTID')
        end
    end
    redis.call('UNLINK', log)
    redis.call('PERSIST', copy)
    redis.call('RENAME', copy, log)
end
redis.call('UNLINK', progress, copy)
return 1
"""


def rewrite_log_page(
    connection: RedisConnection, keys: StreamKeys, log: Log, token: str, edit_lines: Callable[[bytes], bytes]
) -> bool:
    """Return True when the rewrite `token` is complete. `edit_lines` maps the JSON Lines of one entry.

    The rejection log is always copied, because its trimmed entries can hold values that no search sees.
    """
    script_keys, owner = [keys.get_log_key(log), *keys.log_rewrite], f"{token} {log}"
    first_mode = "copy" if log is Log.REJECTIONS else "search"
    if not (reply := connection.run_script(_READ_SCRIPT, script_keys, owner, first_mode)):
        return False
    position, mode, page = reply
    edited_page = page.copy()
    edited_page[1::2] = map(edit_lines, page[1::2])
    arguments = [page[-2] if page else position, mode]
    if mode == b"copy":
        arguments += edited_page
    elif edited_page != page:
        arguments = ["0-0", "copy"]
    return bool(connection.run_script(_WRITE_SCRIPT, script_keys, owner, position, mode, *arguments))
