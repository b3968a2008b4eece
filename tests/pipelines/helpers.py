from pykeen_mixed.pipelines.driver import result_of
from pykeen_mixed.pipelines.experiment import Experiment
from pykeen_mixed.pipelines.inputs import read_inputs, recipe_for
from pykeen_mixed.pipelines.trainer import Trainer


def recipe_of(**arguments):
    return recipe_for(read_inputs(arguments), arguments)


def experiment_of(**arguments):
    inputs = read_inputs(arguments)
    return Experiment(recipe_for(inputs, arguments), inputs)


def trainer_of(**arguments):
    return Trainer(experiment_of(**arguments))


def untrained(**arguments):
    return result_of(trainer_of(**arguments))
