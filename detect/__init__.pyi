from .finding import Finding as Finding
from .finding import find_mark as find_mark
from .public.detector import PublicDetector as PublicDetector
from .public.detector import PublicFinding as PublicFinding
from .public.distilling import distil as distil
from .public.distilling import recalibrate as recalibrate
from .public.student import Schooling as Schooling
