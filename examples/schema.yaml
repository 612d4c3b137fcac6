columns:
  applicant_id: {type: integer, min: 1}
  sex: {type: string, allowed: [Female, Male]}
  ethnicity: {type: string, allowed: [Majority, Minority], nullable: true}
  income: {type: number, min: 0}
  debt_ratio: {type: number, min: 0, max: 1}
  credit_years: {type: integer, min: 0}
  late_payments: {type: integer, min: 0}
  occupation: string
  district: string
  approved: boolean
