from mlirinspect.views.json.run import run_json


def causes(run):
    return {each["description"]: list(each["blockers"]) for each in run_json(run)["root_causes"]}
