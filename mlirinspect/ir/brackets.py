from mlirinspect.ir.lexer import dictionary as dictionary
from mlirinspect.ir.lexer import entries as entries
