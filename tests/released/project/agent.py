async def work(attempt):
    await attempt.call_tool("editor", command="str_replace", path=PATH, old_str="+", new_str="*")
    return "Done."


PATH = "/home/ubuntu/project/shapes/plane.py"
