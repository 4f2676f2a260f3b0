from . import datasets as datasets
from . import metrics as metrics
from . import plot as plot
from ._engine.stft import Stft as Stft
from ._estimators.binary_mask import BinaryMaskSeparator as BinaryMaskSeparator
from ._estimators.dereverberator import Dereverberator as Dereverberator
from ._estimators.diarizer import Diarizer as Diarizer
from ._estimators.dictionary_learner import DictionaryLearner as DictionaryLearner
from ._estimators.full_rank import FullRankMAPSeparator as FullRankMAPSeparator
from ._estimators.geometry_prior import RoomGeometryPrior as RoomGeometryPrior
from ._estimators.localizer import SourceLocalizer as SourceLocalizer
from ._estimators.meeting import meeting_pipeline as meeting_pipeline
from ._estimators.multichannel_nmf import MultichannelNMFSeparator as MultichannelNMFSeparator
from ._estimators.separator import Separator as Separator
from ._models.refiners import BlockEstimate as BlockEstimate
from ._tasks.files import separate_file as separate_file
from ._tasks.separate import separate as separate
from ._values.dictionary import Dictionary as Dictionary
from ._values.localization import Localization as Localization
from ._values.prior import Prior as Prior
from ._values.recording import Recording as Recording
from ._values.room import Room as Room
from ._values.scene import Scene as Scene
from ._values.separation import Separation as Separation
from ._values.turns import Turns as Turns

__version__: str
